"""The words that mail programs write, in the languages that they write them in. All are matched in any case."""

import re


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def _any(words: str) -> str:
    """From a list with commas between its patterns."""
    return "(?:" + "|".join(word.strip() for word in words.split(",")) + ")"


def _one_of(words: str) -> re.Pattern[str]:
    return _compiled(_any(words))


_REPLY = _any(
    "re, aw, sv, r, rif, res, antw, odp, ynt, vá, ответ, отв, απ, השב, رد, 回复, 回覆, 答复, 返信, 답장, 회신"
)
_FORWARD = _any(
    """fwd?, wg, tr, rv, i, enc, doorst, vb, vl, pd, [iİ]lt, továbbítás, пересл, πρθ, הועבר, 转发, 轉寄, 転送, 전달"""
)
_TAGS = r"(?:\[[^\]]*\]\s*)*"
_COLON = r"\s*(?:\[\d+\])?\s*[:：]"
REPLY_SUBJECT = _compiled(rf"{_TAGS}{_REPLY}{_COLON}")
FORWARD_SUBJECT = _compiled(rf"{_TAGS}\[?{_FORWARD}{_COLON}|.*\(fwd\)$")

FROM_LABEL = _one_of(
    """from, von, de, da, van, från, fra, frá, od, от, от кого, від, lähettäjä, feladó, kimden, de la, από, מאת, من,
    dari, từ, จาก, 发件人, 寄件者, 寄件人, 差出人, 送信者, 보낸 ?사람"""
)
OTHER_LABEL = _one_of(
    """sent, date, to, cc, subject, reply-to, gesendet, datum, an, betreff, envoyé, à, pour, objet, sujet, inviato,
    data, a, oggetto, enviad[oa](?: el| em)?, fecha, para, asunto, assunto, verzonden, aan, onderwerp, skickat, till,
    ämne, sendt, dato, til, emne, wysłan[eo], do, temat, odesláno, komu, předmět, отправлено, дата, кому, тема,
    надіслано, lähetetty, aihe, tárgy, tarih, kime, konu, subiect, θέμα, נשלח, נושא, الموضوع, 发送时间, 时间, 日期,
    收件人, 主题, 主旨, 寄件日期, 送信日時, 日時, 宛先, 件名, 보낸 ?날짜, 날짜, 받는 ?사람, 제목"""
)
WROTE = _one_of(
    r"""\bwrote\b, \bwrites\b, \bschrieb, a écrit, escribió, ha scritto, escreveu, \bschreef, \bskrev, kirjoitti,
    napisał, \bpisze, napsal, napísal, \bírta, yazdı, a scris, написал, пишет, написав, έγραψε, כתב, كتب, menulis,
    đã viết, เขียนว่า, 写道, 寫道, 書きました, のメッセージ, のメール, 작성"""
)
OPENS_ATTRIBUTION = _compiled(r"[-\s]*(?:On|Am|Le|El|Il|Em|Op|Den|Dne|W dniu|Dnia|Vào|Pada)\s|在|\d")

_ORIGINAL = _any(
    """original message, original, reply message, ursprüngliche nachricht, original-?nachricht, message d['’]origine,
    message original, mail original, mensaje original, messaggio originale, mensagem original, oorspronkelijk bericht,
    ursprungligt meddelande, originalmeddelande, oprindelig meddelelse, opprinnelig melding, alkuperäinen viesti,
    wiadomość oryginalna, oryginalna wiadomość, původní (?:zpráva|e-mail), eredeti üzenet, исходное сообщение,
    原始邮件, 邮件原件, 原始郵件, 元のメッセージ, 원본 메시지, 원본 메일"""
)
ORIGINAL_MARK = _compiled(rf"\s*[-_=]{{2,}}\s*{_ORIGINAL}\s*[-_=]{{2,}}")
_FORWARDED = _any(
    """forwarded message, forwarded by .*, begin forwarded message, weitergeleitete nachricht,
    anfang der weitergeleiteten nachricht, message transféré, début du message (?:réexpédié|transféré),
    mensaje reenviado, inicio del mensaje reenviado, messaggio inoltrato, inizio messaggio inoltrato,
    mensagem (?:re)?encaminhada, início da mensagem (?:re)?encaminhada, doorgestuurd bericht,
    begin doorgestuurd bericht, vidarebefordrat meddelande, videresendt (?:melding|meddelelse), välitetty viesti,
    wiadomość przekazana dalej, přeposlaná zpráva, пересылаемое сообщение, перенаправленное сообщение,
    начало переадресованного сообщения, 转发的?邮件, 轉寄的?郵件, 転送されたメッセージ, 転送メッセージ, 전달된 메시지"""
)
FORWARD_MARK = _compiled(rf"\s*(?:-{{2,}}\s*{_FORWARDED}(?: from .*)?\s*-{{2,}}|{_FORWARDED}\s*[:：])\s*")
SIGNATURE = _compiled(
    r"(?m)^(?:-- ?$|Sent from |Get Outlook for |Von meinem |Envoyé de |Enviado d(?:esde|o) |Inviato da )"
)

_AWAY = _any(
    """auto(?:matic|mated)?[- ]?(?:reply|response|answer), out of (?:the )?office(?: auto ?reply| reply)?,
    automatische antwort, abwesenheitsnotiz, abwesend, réponse automatique, respuesta automática, fuera de la oficina,
    risposta automatica, fuori sede, resposta automática, automatisch antwoord, afwezig, automatiskt? svar, autosvar,
    automaattinen vastaus, odpowiedź automatyczna, automatická odpověď, automatikus válasz, otomatik yanıt,
    автоматический ответ, автоответ, 自动回复, 自动答复, 自動回覆, 自動応答, 自動返信, 자동 ?(?:회신|응답)"""
)
# "Out of office next week" is a person's subject: only a prefix counts, or the whole subject of a reply.
AWAY_PREFIX = _compiled(rf"{_AWAY}\s*(?:[:：]|re:)|[\[【]{_AWAY}[\]】]|.* is out of the office \(returning ")
AWAY_SUBJECT = _compiled(rf"{_AWAY}[.!]?")
BOUNCE_SUBJECT = _compiled(
    _any(
        """undeliverable, undeliver(?:ed|able) mail(?: returned to sender)?, returned mail, failure notice,
        mail delivery fail(?:ed|ure), delivery (?:status notification|failure|has failed|delayed), mail system error,
        unzustellbar, non remis, no se puede entregar, non recapitabile, não é possível entregar, onbestelbaar,
        не удается доставить, 配信不能, 未送达, 系统退信, 배달되지 않음"""
    )
    + r"\s*(?:[:：]|\((?:failure|delay)|- returned mail|$)"
)
SAYS_IT_IS_AUTOMATIC = _compiled(
    r"(?m)^\W{0,5}"
    + _any(
        """this is an auto(?:matic|mated|matically generated)?[- ]?(?:reply|response)(?: to your| from|[.:]|$),
        this is an automatically generated delivery status notification, this is the mail system at host,
        this message was created automatically by mail delivery software, hi. this is the qmail-send program,
        dies ist eine automatische antwort, ceci est une réponse automatique, esta es una respuesta automática,
        questa è una risposta automatica"""
    )
)
