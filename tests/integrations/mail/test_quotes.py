"""New text against history, as many clients write it."""

import pytest

from integrations.mail.parsing.parse import parse
from integrations.mail.parsing.quotes import FORWARDED
from tests.doubles.mail import letter

OLD = "release 2.0 now"


def read(text, subject="Re: Release", html=False):
    message = letter(text, subject=subject)
    if html:
        message.set_content(text, subtype="html")
    event = parse(bytes(message)).event
    return event.text, event.data.quoted


@pytest.mark.parametrize(
    "history",
    [
        f"Da: Capo <capo@example.com>\nInviato: lunedì 3 marzo 2025 10:02\nOggetto: Release\n\n{OLD}",
        f"Da: Capo\nInviato: lunedì 3 marzo 2025 10:02\nA: Spola\nOggetto: Altro\n\n{OLD}",
        f"________________________________\nVon: Chef <c@example.com>\nGesendet: Montag\nAn: Spola\n\n{OLD}",
        f"De\xa0: Chef <c@example.com>\nEnvoyé\xa0: lundi 3 mars 2025 10:02\nÀ\xa0: Spola\n\n{OLD}",
        f"*From:* Lead <l@example.com>\n*Sent:* Monday\n*Subject:* Release\n\n{OLD}",
        f"Date: Mon, 3 Mar 2025 10:02\nSubject: Release\nFrom: l@example.com\nTo: s@example.com\n\n{OLD}",
        f"发件人：李 <li@example.com>\n发送时间：2025年3月3日 10:02\n主题：Release\n\n{OLD}",
        f"Saatja: Juht <j@example.com>\nSaadetud: 3. märts 2025 10:02\nTeema: Release\n\n{OLD}",
        f"-------- Ursprüngliche Nachricht --------\n{OLD}",
        f"------- Original Message -------\nOn Monday, March 3rd, 2025 at 10:02, L <l@example.com> wrote:\n\n> {OLD}",
        f"On Mon, Mar 3, 2025 at 10:02 AM A Long Name <\nlead@example.com> wrote:\n\n> {OLD}",
        f"On Mon, Mar 3, 2025 at\n10:02 AM, Lead\nwrote:\n> {OLD}",
        f"Am 03.03.25 um 10:02 schrieb Chef:\n> {OLD}",
        f"Le lun. 3 mars 2025 à 10:02, Chef <c@example.com> a\nécrit :\n\n> {OLD}",
        f"2025年3月3日(月) 10:02 田中 <t@example.com>:\n\n> {OLD}",
        f"2025. gada 3. marts 10:02 Jānis rakstīja:\n> {OLD}",
        f"> On 3 Mar 2025, at 10:02, Lead <l@example.com> wrote:\n>\n> {OLD}",
        f"Lead wrote:\n> {OLD}\n>> and older",
        f"    On Monday, March 3, 2025, 10:02:00 AM GMT, Lead <l@example.com> wrote:\n\n {OLD}",
        f"---- On Mon, 03 Mar 2025 10:02:00 +0100 Lead <l@example.com> wrote ---\n\n{OLD}",
    ],
)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_e2_only_new_text_is_an_instruction(history, gap):
    new, quoted = read(f"No, hold off{gap}{history}")
    assert new == "No, hold off"
    assert OLD in quoted


@pytest.mark.parametrize(
    "history",
    [
        f'<hr><div id="divRplyFwdMsg"><b>Van:</b> Baas &lt;b@example.com&gt;<br><b>Verzonden:</b> maandag</div><div>{OLD}</div>',
        f'<div class="yahoo_quoted"><div>On Monday, March 3, 2025, 10:02 AM, L &lt;l@example.com&gt; wrote:</div><div>{OLD}</div></div>',
        f'<blockquote type="cite"><div>On 3 Mar 2025, L wrote:</div><div>{OLD}</div></blockquote>',
        f"<table><tr><th>From:</th><td>l@example.com</td></tr><tr><th>Date:</th><td>Monday</td></tr></table>{OLD}",
    ],
)
def test_e2_history_in_html_is_not_new(history):
    new, quoted = read(f"<div>No, hold off</div>{history}", html=True)
    assert new == "No, hold off"
    assert OLD in quoted


def test_e2_answers_between_quoted_lines_survive():
    new, quoted = read("On 3 Mar 2025, Lead wrote:\n> Ship it?\nNot yet.\n\n> Which branch?\nUse main.\n> Thanks")
    assert new == "Not yet.\n\nUse main."
    assert quoted.endswith(
        "> Ship it?\n[answered here: Not yet.]\n> Which branch?\n[answered here: Use main.]\n> Thanks"
    )


@pytest.mark.parametrize("comment", ["", "Look at this.\n\n"])
@pytest.mark.parametrize(
    ("subject", "forward"),
    [
        ("Fwd: Crash", "---------- Forwarded message ---------\nFrom: C <c@example.org>\nDate: Monday\n\nIt crashes."),
        ("A customer", "-------- Messaggio inoltrato --------\nDa: C <c@example.org>\nData: lunedì\n\nIt crashes."),
        ("Fwd: Crash", "Begin forwarded message:\n\n> From: C <c@example.org>\n>\n> It crashes."),
        ("Fwd: Crash", "> Begin forwarded message:\n>\n> From: C <c@example.org>\n>\n> It crashes."),
        ("WG: Crash", "Von: C <c@example.org>\nGesendet: Montag\nBetreff: Crash\n\nIt crashes."),
        ("FW: RE: Crash", "-----Original Message-----\nFrom: C <c@example.org>\n\nIt crashes."),
    ],
)
def test_e2_a_forward_survives_under_a_label(subject, forward, comment):
    new, _ = read(comment + forward, subject)
    assert new.startswith(comment + FORWARDED)
    assert "c@example.org" in new
    assert new.endswith("It crashes.")


def test_e2_a_bare_forward_needs_no_known_prefix():
    new, _ = read("From: C <c@example.org>\nSent: Monday\n\nIt crashes.", "Edasi: Crash")
    assert new.startswith(FORWARDED)
    assert new.endswith("It crashes.")


def test_e2_a_reply_that_only_quotes_asks_for_nothing():
    assert read(f"From: L <l@example.com>\nSent: Monday\n\n{OLD}")[0] == ""


@pytest.mark.parametrize(
    "text",
    [
        "Upgrade the parser.\nFrom: 1.2\nTo: 1.3\nDate: by Friday 10:00\nThen tag it.",
        "On Monday the customer wrote:\nthe total is wrong.",
        "It prints:\n> npm test\n> 3 failed\nPlease fix it.",
        "Try\n>>> total(3)\n6",
        "Owner: ops@example.com\nTime: 10:02\nHost: db1\nSeverity: high",
        "Steps\n-----\nOpen the cart.\n>From there, pay.",
    ],
)
def test_ordinary_text_is_not_taken_for_history(text):
    assert read(text, "Checkout") == (text, "")


@pytest.mark.parametrize(
    "line", ["Ship on 2025-03-04.", "This is the log from 10:02:", "Ask bob@example.com about this:"]
)
def test_the_line_above_a_quote_stays_new(line):
    assert read(f"{line}\n> {OLD}") == (line, f"> {OLD}")


def test_a_long_history_is_capped():
    new, quoted = read("No.\n" + f"> {OLD}\n" * 5000)
    assert new == "No."
    assert len(quoted) < 8100
    assert quoted.endswith("more characters]")
