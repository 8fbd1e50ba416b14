"""No connection, lock or query process crosses a fork."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ontolore import Lore
from ontolore.errors import StoreError
from ontolore.kb import connections
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.kb.temporary_directories import lock_directory

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
TIMEOUT_SECONDS = 120


def start_child(target):
    child = FORK.Process(target=target, daemon=True)
    child.start()
    return child


def get_exit_code(child):
    child.join(TIMEOUT_SECONDS)
    return child.exitcode


@pytest.mark.parametrize("is_other_thread", [False, True])
def test_fork_keeps_child_commit(learned, is_other_thread):
    opened = FORK.Event()
    closed = FORK.Event()

    def run_worker():
        lore = Lore(learned.folder)
        lore.tasks()
        opened.set()
        assert closed.wait(TIMEOUT_SECONDS)
        lore.tag("films", tier=2)

    with ThreadPoolExecutor(1) as executor:

        def call_method(method):
            return executor.submit(method).result() if is_other_thread else method()

        call_method(learned.tasks)
        child = start_child(run_worker)
        assert opened.wait(TIMEOUT_SECONDS)
        call_method(learned.close)
    closed.set()
    assert get_exit_code(child) == 0
    assert learned.query("ASK { task:films tag:tier 2 }")


def test_fork_waits_for_other_threads(learned):
    started = threading.Event()

    def read_until_fork():
        with learned._kb.begin_read():
            started.set()
            while not connections._registry.pending_fork_count:
                threading.Event().wait(0.01)

    with ThreadPoolExecutor(1) as executor:
        reader = executor.submit(read_until_fork)
        assert started.wait(TIMEOUT_SECONDS)
        child = start_child(learned.tasks)
        reader.result()
    assert get_exit_code(child) == 0


def test_fork_in_transaction_blocks_only_child(learned):
    def run_worker():
        with pytest.raises(StoreError, match=r"forked during a transaction.*spawn"):
            Lore(learned.folder).tasks()
        with pytest.raises(StoreError, match="only its parent can commit"):
            store.connection.commit()

    with learned._kb.begin_write() as store:
        store.put_setting("probe", 1)
        assert get_exit_code(start_child(run_worker)) == 0
        store.commit(())
    with learned._kb.begin_read() as store:
        assert store.get_setting("probe") == 1


def test_fork_leaves_lock_and_sandbox_to_parent(tmp_path):
    started = FORK.Event()
    finished = FORK.Event()

    def run_worker():
        assert not sandbox.is_alive
        sandbox.close()
        started.set()
        assert finished.wait(TIMEOUT_SECONDS)

    with open_sandbox() as sandbox:
        with lock_directory(tmp_path):
            child = start_child(run_worker)
            assert started.wait(TIMEOUT_SECONDS)
        with lock_directory(tmp_path) as is_locked:
            assert is_locked
        assert sandbox.run_query("ASK {}")
    finished.set()
    assert get_exit_code(child) == 0


def test_begin_write_holds_lock_past_commit(learned):
    with learned._kb.database.begin_write() as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)
        connection.commit()
        with lock_directory(learned.folder) as is_locked:
            assert not is_locked
