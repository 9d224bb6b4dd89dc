"""How fast Chromium draws a job of 1,000,000 metric points, and a list of 100,000 jobs.

    python -m benchmarks.dashboard [--points N] [--jobs N] [--setup embedded|production]

Each figure is the median of five loads in an open tab with an empty cache, from the start of
navigation to the frame after the one that shows the charts or the rows.
The API is a real process.
"""

import argparse
import statistics
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

from sqlalchemy import text

from benchmarks.reads import fill_jobs, fill_points
from benchmarks.service import production_services, service
from hubtune.settings import Settings
from hubtune.store.sql.database import Database
from tests.dashboard.browser import CHROMIUM, NO_CHROMIUM, chromium, sign_in
from tests.support.cluster import SETUPS, TOKEN

TARGET_MS = 1000
LOADS = 5

WATCH = """
window.drawn = new Promise((resolve) => {
  const look = () => document.querySelectorAll(%r).length >= %d
    ? requestAnimationFrame(() => resolve(performance.now()))
    : requestAnimationFrame(look);
  look();
});
"""


def time_to_draw(browser, url, path, selector, count):
    with closing(browser.new_context()) as context:
        page = context.new_page()
        sign_in(page, url, TOKEN)
        page.add_init_script(WATCH % (selector, count))
        page.wait_for_timeout(500)  # Chromium is still opening the window, on the same cores.
        page.goto(f"{url}/#{path}")
        return page.wait_for_function("() => drawn").json_value()


def slowest_page(folder, services, points, jobs):
    with service(folder, **services) as (cluster, _), chromium() as browser:
        where = Settings(home=cluster.settings["home"], database_url=services.get("database_url"))
        with closing(Database(where)) as database:
            ids = fill_jobs(database, jobs)
            fill_points(database, ids[1], points)
            with database.write() as session:
                if services:  # What PostgreSQL does by itself within a minute.
                    session.execute(text("ANALYZE"))
        pages = {
            "the job": (f"/jobs/{ids[1]}", ".chart canvas", 4),
            "the list": ("/", "a.name", 50),
            "the list, queued jobs": ("/?show=queued", "a.name", min(50, jobs // 20)),
            "the list, a search that finds none": ("/?search=nothing", ".empty", 1),
        }
        medians = []
        for name, page in pages.items():
            times = [time_to_draw(browser, cluster.url, *page) for _ in range(LOADS)]
            medians.append(statistics.median(times))
            print(f"{medians[-1]:7.0f} ms  (slowest {max(times):.0f})  {name}", flush=True)
        return max(medians)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--setup", choices=SETUPS, help="by default both")
    options = parser.parse_args()
    if not CHROMIUM:
        raise SystemExit(NO_CHROMIUM)
    slowest = 0
    for setup in [options.setup] if options.setup else SETUPS:
        print(f"{setup}: {options.points:,} points, {options.jobs:,} jobs", flush=True)
        with (
            tempfile.TemporaryDirectory() as scratch,
            production_services() if setup == "production" else nullcontext({}) as services,
        ):
            took = slowest_page(Path(scratch), services, options.points, options.jobs)
        slowest = max(slowest, took)
    if slowest > TARGET_MS:
        raise SystemExit(f"The target is {TARGET_MS} ms for each.")


if __name__ == "__main__":
    main()
