import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from config.tables.workers import Approvals
from workers.approvals import described
from workers.command_patterns import UNCHECKED, first_match

PATTERNS = ("git push", "rm -r*", "terraform apply *", "*deploy.sh")


@pytest.mark.parametrize(
    "script",
    [
        "git push",
        "  git   push\torigin main",
        "cd x && git push",
        "make;git push",
        "make || (git push)",
        "make\ngit push",
        "git \\\n push",
        "X=1 Y='a b' git push",
        "env -i X=1 git push",
        "sudo -u ci timeout 5 git push",
        "/usr/bin/git -C x push",
        "'git' \"push\"",
        "sh -c 'cd x; git push'",
        "bash -lc \"env A=1 sh -c 'git push'\"",
        "eval git push",
        "echo 'git push' | sh",
        "bash <<< 'git push'",
        "bash <<EOF\ngit push\nEOF",
        'echo "$(git push)"',
        'X="$(git push)"',
        "echo `git push`",
        "if true; then git push; fi",
        "for x in a b; do { git push $x; }; done",
        "2>/dev/null git push 2>&1 | tail",
        "# don't wait\ngit push\n# it won't hurt",
        "echo it's && git push",
        "find . -exec rm -rf {} \\;",
        "ls | xargs rm -r",
        "terraform apply",
        "./scripts/deploy.sh prod",
        "bash scripts/deploy.sh",
    ],
)
def test_a_marked_command_is_found_wherever_the_shell_would_run_it(script):
    assert first_match(PATTERNS, script)


@pytest.mark.parametrize(
    "script",
    [
        "git status && echo push",
        "git commit -m 'do not git push'",
        "echo git push",
        "grep -r 'git push' docs",
        "git pushy",
        "rm notes.txt",
        "terraform plan >apply",
        "",
    ],
)
def test_a_mention_of_it_is_not(script):
    assert first_match(PATTERNS, script) is None


@pytest.mark.parametrize("script", ["echo " + "a" * 200_000, "sudo " + "a " * 1000], ids=["long", "many words"])
def test_what_is_too_much_to_check_goes_to_a_person(script):
    assert (first_match(PATTERNS, script), first_match([], script)) == (UNCHECKED, None)


@given(st.text(" \n'\"\\$()`;&|<>=#ash-c", max_size=40))
def test_no_line_before_it_hides_a_command(before):
    assert first_match(PATTERNS, f"{before} \ngit push") == "git push"


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"tools": ["shel"]}, "no tool matches 'shel'"),
        ({"tools": ["report"]}, "could not end"),
        ({"commands": ["cd x && git push"]}, "plain words of one command"),
        ({"commands": [" "]}, "plain words of one command"),
        ({"role": "viewer"}, "'member', 'admin' or 'owner'"),
        ({"expiry": "9999d"}, "less than or equal"),
    ],
)
def test_a_policy_that_could_never_work_is_refused(given, error):
    with pytest.raises(ValidationError, match=error):
        Approvals(**given)


def test_tool_patterns_never_mark_report():
    assert [Approvals(tools=["*"]).marks(tool) for tool in ("shell", "report")] == [True, False]
    assert [Approvals(tools=["Tracker__*"]).marks(tool) for tool in ("tracker__close", "shell")] == [True, False]


def test_a_card_hides_nothing_of_the_arguments():
    arguments = {"command": 'echo "ø"\nwait: 0\r\u202e', "wait": 5}
    assert described("shell", arguments) == 'shell\ncommand: echo "ø"\n  | wait: 0\\r\\u202e\nwait: 5'
