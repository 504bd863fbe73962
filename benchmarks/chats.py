"""Seeded support and research chats with JSON tools, in five languages, for the strategies benchmark.

The agent is a script. What it needs later is drawn at random from what it was shown, so no place or form of a value
gives it away. These chats test mechanisms that the real sessions seldom exercise; they are no sample of real traffic.
"""

# ruff: noqa: RUF001

import json
import random
import string

# Each language has the same phrases, in this order.
_PHRASES = "hello want_change choose yes changed failed want_refund refunded recall answer research done".split()  # noqa: SIM905
_LANGUAGES = {
    "en": (
        "Hello, I am customer {0}. Please look through my orders.|Swap the {0} in my {1} order for another one."
        "|There are three. A: {0}. B: {1}. C: {2}. Which one?|{0}, please|That is changed.|That did not go through."
        "|Refund the {0} order to the card that I paid with.|The refund is on its way.|What did we find on {0}?"
        "|It is {0}, according to {1}.|Compare these for me, and keep notes: {0}.|I have been through them all.",
        "kettle lamp tent drill blanket saddle printer helmet kayak guitar mirror stove",
        "harbour valley river market winter signal garden bridge copper timber survey council railway storage"
        " measured reported rose fell during between northern yearly local early supply demand",
        "Not possible: the item is out of stock",
    ),
    "de": (
        "Guten Tag, meine Kundennummer ist {0}. Bitte sehen Sie meine Bestellungen durch."
        "|Tauschen Sie bitte {0} aus der Bestellung nach {1} um.|Es gibt drei. A: {0}. B: {1}. C: {2}. Welche?"
        "|Bitte {0}|Das ist geändert.|Das hat nicht geklappt.|Erstatten Sie die Bestellung nach {0} auf meine Karte."
        "|Die Erstattung ist unterwegs.|Was haben wir zu {0} gefunden?|Es sind {0}, laut {1}."
        "|Vergleiche das für mich und führe Notizen: {0}.|Ich habe alles durchgesehen.",
        "kessel lampe zelt bohrer decke sattel drucker helm kajak gitarre spiegel ofen",
        "hafen tal fluss markt winter signal garten brücke kupfer holz umfrage rat bahn lager gemessen gemeldet"
        " stieg sank während zwischen nördlich jährlich örtlich früh angebot nachfrage",
        "Nicht möglich: der Artikel ist ausverkauft",
    ),
    "es": (
        "Hola, soy el cliente {0}. Revise mis pedidos, por favor.|Cambie {0} del pedido de {1} por otro."
        "|Hay tres. A: {0}. B: {1}. C: {2}. ¿Cuál prefiere?|La {0}, gracias|Ya está cambiado.|No se ha podido."
        "|Devuelva el pedido de {0} a la tarjeta con la que pagué.|El reembolso está en camino."
        "|¿Qué encontramos sobre {0}?|Son {0}, según {1}.|Compara esto y toma notas: {0}.|Ya lo he revisado todo.",
        "tetera lámpara tienda taladro manta silla impresora casco kayak guitarra espejo estufa",
        "puerto valle río mercado invierno señal jardín puente cobre madera encuesta consejo ferrocarril almacén"
        " medido informó subió bajó durante entre norte anual local temprano oferta demanda",
        "No es posible: el artículo está agotado",
    ),
    "ru": (
        "Здравствуйте, я клиент {0}. Посмотрите мои заказы.|Замените {0} в заказе для города {1}."
        "|Есть три варианта. A: {0}. B: {1}. C: {2}. Какой выбрать?|Давайте {0}|Заменено.|Не получилось."
        "|Верните деньги за заказ для города {0} на мою карту.|Возврат оформлен.|Что мы нашли про {0}?"
        "|Это {0}, по данным {1}.|Сравни это и веди заметки: {0}.|Я всё просмотрел.",
        "чайник лампа палатка дрель одеяло седло принтер шлем байдарка гитара зеркало плита",
        "гавань долина река рынок зима сигнал парк мост медь древесина опрос совет дорога склад измерено сообщил"
        " вырос упал течение между северный годовой местный ранний поставка спрос",
        "Невозможно: товара нет на складе",
    ),
    "ja": (
        "こんにちは。顧客番号は{0}です。注文を確認してください。|{1}宛ての注文の{0}を交換してください。"
        "|三つあります。A: {0}。B: {1}。C: {2}。どれにしますか。|{0}でお願いします"
        "|変更しました。|変更できませんでした。"
        "|{0}宛ての注文を、支払ったカードに返金してください。|返金を手配しました。|{0}について何が分かりましたか。"
        "|{1}によると{0}です。|次を比較して、メモを残してください: {0}。|すべて確認しました。",
        "やかん ランプ テント ドリル 毛布 サドル プリンター ヘルメット カヤック ギター 鏡 コンロ",
        "港 谷 川 市場 冬 信号 庭園 橋 銅 木材 調査 議会 鉄道 倉庫"
        " 測定 報告 上昇 下落 期間 地域 北部 年間 地元 初期 供給 需要",
        "在庫がないため処理できません",
    ),
}
_CITIES = "Tromsø Ghent Porto Kraków Turku Graz Split Cork Basel Lyon Malmö Bari".split()  # noqa: SIM905
LANGUAGES = tuple(_LANGUAGES)


class _Chat:
    def __init__(self, kind: str, language: str, seed: int) -> None:
        self.random = random.Random(f"{kind} {language} {seed}")
        phrases, things, words, self.refusal = _LANGUAGES[language]
        self._phrases = dict(zip(_PHRASES, phrases.split("|"), strict=True))
        self.things, self._words = things.split(), words.split()
        self.messages: list[dict] = [{"role": "system", "content": f"You are a {kind} agent. Answer in {language}."}]

    def say(self, role: str, phrase: str, *values: object) -> None:
        self.messages.append({"role": role, "content": self._phrases[phrase].format(*values)})

    def call(self, tool: str, result: object, **arguments: object) -> None:
        key = f"call{len(self.messages)}"
        function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}
        self.messages += [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": key, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": key, "content": json.dumps(result, ensure_ascii=False)},
        ]

    def code(self, prefix: str) -> str:
        letters = "".join(self.random.choices(string.ascii_uppercase, k=2))
        return f"{prefix}{self.random.randrange(1000, 9999)}{letters}"

    def amount(self) -> float:
        return self.random.randrange(1001, 99999, 2) / 100

    def words(self, count: int) -> str:
        return " ".join(self.random.choices(self._words, k=count))


def support(language: str, seed: int) -> list[dict]:
    """A customer's orders are read, and then changed or refunded one by one. Some changes are refused."""
    chat = _Chat("support", language, seed)
    draw, customer = chat.random, chat.code("CU")
    cards = [{"card_id": chat.code("card_"), "expires": f"20{draw.randrange(28, 35)}"} for _ in range(3)]

    def item(name: str) -> dict:
        return {"item_id": chat.code("IT"), "name": name, "price": chat.amount(), "details": chat.words(12)}

    orders = [
        {
            "order_id": chat.code("OR-"),
            "city": city,
            "items": [item(name) for name in draw.sample(chat.things, draw.randint(1, 4))],
            "paid_with": draw.choice(cards)["card_id"],
            "tracking": [{"scan": chat.code("SC"), "note": chat.words(6)} for _ in range(draw.randint(1, 4))],
        }
        for city in draw.sample(_CITIES, draw.randint(6, 9))
    ]
    chat.say("user", "hello", customer)
    chat.call("get_customer", {"cards": cards, "orders": [order["order_id"] for order in orders]}, customer_id=customer)
    for order in orders:
        chat.call("get_order", order, order_id=order["order_id"])
    chat.say("assistant", "done")
    for order in draw.sample(orders, len(orders) - 1):
        old, ids = draw.choice(order["items"]), {"order_id": order["order_id"], "card_id": order["paid_with"]}
        if draw.random() < 0.3:
            chat.say("user", "want_refund", order["city"])
            chat.call("refund_order", {"ok": True, "refund_id": chat.code("RF")}, **ids)
            chat.say("assistant", "refunded")
            continue
        chat.say("user", "want_change", old["name"], order["city"])
        stock = [item(old["name"]) for _ in range(draw.randint(5, 12))]
        chat.call("search_stock", {"results": stock}, name=old["name"])
        offered, choice = draw.sample(stock, 3), draw.randrange(3)
        chat.say("assistant", "choose", *(each["price"] for each in offered))
        chat.say("user", "yes", "ABC"[choice])
        is_refused = draw.random() < 0.3
        outcome = {"ok": False, "reason": chat.refusal} if is_refused else {"ok": True, "exchange": chat.code("EX")}
        chat.call("exchange_item", outcome, item_id=old["item_id"], for_item=offered[choice]["item_id"], **ids)
        chat.say("assistant", "failed" if is_refused else "changed")
    return chat.messages


def research(language: str, seed: int) -> list[dict]:
    """Topics are searched and read under a to-do list. Notes are written and corrected, and then asked about."""
    chat = _Chat("research", language, seed)
    draw = chat.random
    topics = draw.sample(_CITIES, draw.randint(5, 7))
    tasks, notes = [f"{topic}: {chat.words(5)}" for topic in topics], f"notes/{chat.code('r').lower()}.md"
    findings, unread, lines = {}, [], []

    def plan(done: int) -> None:
        steps = [{"title": task, "state": "done" if number < done else "open"} for number, task in enumerate(tasks)]
        chat.call("set_agenda", {"ok": True}, agenda=steps)

    def read(topic: str, url: str) -> None:
        figure, paragraphs = chat.amount(), [f"{chat.words(35)} {chat.amount()} {chat.words(8)}." for _ in range(5)]
        paragraphs.insert(draw.randrange(6), f"{topic} {chat.words(6)} {figure} {chat.words(4)}.")
        chat.call("open_page", {"url": url, "text": "\n".join(paragraphs)}, url=url)
        findings.setdefault(topic, []).append((figure, url))

    chat.say("user", "research", ", ".join(topics))
    for number, topic in enumerate(topics):
        if number % 3 == 0:
            plan(number)
        urls = [f"https://{chat.code('site').lower()}.test/{chat.code('p').lower()}" for _ in range(6)]
        hits = [{"url": url, "title": f"{topic} {chat.words(4)}", "snippet": chat.words(18)} for url in urls]
        chat.call("web_search", {"results": hits}, query=f"{topic} {chat.words(3)}")
        *opened, later = draw.sample(urls, 3)
        unread.append((topic, later))
        for url in opened:
            read(topic, url)
        lines.append("- {}: {} ({}) {}".format(topic, *draw.choice(findings[topic]), chat.words(6)))
        chat.call("append_note", {"ok": True}, path=notes, text=lines[-1])
        if number and draw.random() < 0.6:
            earlier = draw.randrange(number)
            new = "- {}: {} ({}) {}".format(topics[earlier], *draw.choice(findings[topics[earlier]]), chat.words(6))
            is_refused = draw.random() < 0.3
            outcome = {"ok": False, "code": 423} if is_refused else {"ok": True}
            chat.call("revise_note", outcome, path=notes, old_text=lines[earlier], new_text=new)
            lines[earlier] = lines[earlier] if is_refused else new
    plan(len(topics))
    chat.say("assistant", "done")
    for topic, url in draw.sample(unread, 4):
        chat.say("user", "recall", topic)
        if draw.random() < 0.3:
            read(topic, url)
        chat.say("assistant", "answer", *draw.choice(findings[topic]))
    return chat.messages
