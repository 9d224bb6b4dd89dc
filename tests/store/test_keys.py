import pytest

from hubtune.errors import Refusal
from hubtune.store import keys
from hubtune.views import Role
from tests.support.store_calls import StoreCalls


def test_a_members_key_cannot_become_the_servers_own(store, store_settings):
    call = StoreCalls(store, store_settings)
    call(keys.set_admin_key, "own")
    with pytest.raises(Refusal, match="the key of ana"):
        call(keys.set_admin_key, call(keys.create, "ana", Role.MEMBER, None, 0).secret)
    assert call(keys.caller_with_key, "own").role is Role.ADMIN
