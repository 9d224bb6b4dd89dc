from hubtune.guards.paths import is_readable


def test_a_root_covers_its_own_folder_only(tmp_path):
    root = tmp_path / "data"
    assert is_readable(root, [root])
    assert is_readable(root / "missing/photo.jpg", [root])
    assert not is_readable(tmp_path / "data-private", [root])
    assert not is_readable(root / "../other", [root])
    assert not is_readable(root, [])


def test_links_count_as_their_targets(tmp_path):
    root = tmp_path / "data"
    (root / "home").mkdir(parents=True)
    (root / "out").symlink_to(tmp_path)
    (root / "state").symlink_to(root / "home")
    (tmp_path / "mount").symlink_to(root)
    assert not is_readable(root / "out/secret", [root])
    assert not is_readable(root / "out/../x", [root])
    assert not is_readable(root / "state/token", [root], hidden=[root / "home"])
    assert is_readable(root / "out/data/a.csv", [tmp_path / "mount"])


def test_a_loop_of_links_raises_nothing(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert not is_readable(tmp_path / "loop", [tmp_path / "data"])


def test_nothing_hides_behind_a_loop_of_links(tmp_path):
    (root := tmp_path / "data").mkdir()
    (root / "loop").symlink_to("loop")
    (root / "out").symlink_to(tmp_path)
    assert not is_readable(root / "loop/../out/secret", [root])


def test_links_whose_targets_add_up_to_too_long_a_path_lead_nowhere(tmp_path):
    """The kernel follows them, while `realpath` takes the last for a folder."""
    (root := tmp_path / "data").mkdir()
    (tmp_path / "secret").touch()
    deep, depth = root, 17
    for _ in range(depth):
        (deep / ("d" * 250)).mkdir()
        (deep / "s").symlink_to("d" * 250)
        deep /= "s"
    (deep / "up").symlink_to("../" * depth)
    path = deep / "up/../secret"
    assert path.exists()
    assert not is_readable(path, [root])
