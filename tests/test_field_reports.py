"""The kinds of fault that users report of tools like this one, each with the tests that hold it off."""

import importlib

import pytest

from binloupe.model.errors import BinloupeError, Code
from tests.fixtures import build, build_source

SLOW, PAGING = "server.test_slow_work", "operations.test_paging"
FAULTS = {
    "one call blocks all": [f"{SLOW}:other_calls_answer_during_a_long_one"],
    "a time-out with nothing": [f"{PAGING}:a_search_out_of_time_gives_its_hits_and_a_cursor"],
    "an unbounded reply": [f"{PAGING}:pages_join_to_the_whole"],
    "paging drops lines": [f"{PAGING}:pseudocode_pages"],
    "a fixed limit on decompiling": [
        f"{SLOW}:a_slow_function_is_a_job_and_holds_up_nothing",
        "test_field_reports:a_switch_of_5000_cases_obeys_its_limit_and_holds_up_nothing",
    ],
    "failure shown as success": [f"{SLOW}:an_index_that_is_stopped_leaves_nothing_behind"],
    "a result breaks its schema": ["server.test_protocol:every_tool_answers_within_its_schema_and_page"],
    "a rename does not show or last": [
        "annotations.test_edits:a_local_keeps_its_name_when_it_is_decompiled_again",
        "annotations.test_lasting:they_follow_the_content_into_every_process",
    ],
    "orphan processes": [f"{SLOW}:no_child_outlives_the_server"],
    "raw firmware": ["index.test_real_programs:cortex_m_firmware"],
    "a parser crashes": [
        "formats.test_damaged:a_pe_cut_at_many_places",
        "formats.test_damaged:a_damaged_hash_table_costs_no_code",
    ],
    "unsupported looks like clean": ["test_field_reports:what_an_engine_lacks_is_an_error"],
    "open to web pages": [
        "server.test_protocol:http_and_legacy_sse",
        "server.test_protocol:a_token_guards_every_route",
    ],
    "benign called malicious": ["triage.test_report:ordinary_programs_raise_no_alarm"],
    "the wrong file answers": ["workspace.test_opening:overlapping_opens_each_get_their_own"],
    "two address spaces": ["operations.test_reading:pseudocode_addresses_are_everyones"],
    "a cancel that does not stop": [f"{SLOW}:cancelling_the_request_kills_the_worker_and_progress_flows"],
    "nonsense accepted": ["workspace.test_opening:nonsense_is_named_and_disturbs_nothing"],
    "an edit sent twice, or to the wrong binary": [
        "client.test_http:a_call_is_sent_again_only_if_that_is_safe",
        "client.test_ida:a_stale_id_recovers_only_to_the_same_file",
    ],
}


def test_no_fault_has_lost_its_tests():
    places = (test.split(":") for tests in FAULTS.values() for test in tests)
    assert [
        n for module, n in places if not hasattr(importlib.import_module(f"tests.{module}"), f"test_{n}")
    ] == []


def test_a_switch_of_5000_cases_obeys_its_limit_and_holds_up_nothing(ask):
    cases = "".join(f"case {n}: cell = {n * 7}; return {n % 13};" for n in range(5000))
    source = f"""volatile int cell; int wide(int x) {{ switch (x) {{ {cases} }} return 0; }}
        int main(int argc, char **argv) {{ return wide(argc) + 1; }}"""
    path = build_source(source, "elf-x86-64", opt="-O0").unstripped
    assert ask("list_functions", path, filter="wide")["functions"][0]["complexity"] > 5000
    with pytest.raises(BinloupeError, match=r"more than 1 s.*higher time_limit"):
        ask("decompile", path, target="wide", time_limit=1)
    assert "wide(argc)" in ask("decompile", path, target="main", time_limit=86400)["code"]


def test_what_an_engine_lacks_is_an_error(ask, sample):
    arm64 = build("sample", "pe-arm64").path
    for tool, path, arguments in (
        ("capabilities", build("sample", "elf-s390x").unstripped, {}),
        ("emulate", arm64, {"mode": "windows"}),
        ("inspect", sample.path, {"part": "resources"}),
    ):
        with pytest.raises(BinloupeError) as caught:
            ask(tool, path, **arguments)
        assert caught.value.code == Code.UNSUPPORTED
