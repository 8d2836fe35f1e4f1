"""Support tickets in several languages."""

GERMAN = [
    "Meine Rechnung wurde doppelt abgebucht",
    "Die Anwendung stürzt beim Öffnen immer ab",
    "Vielen Dank für die schnelle Lieferung",
]
FRENCH = ["Je voudrais être remboursé rapidement", "Mon colis n'est toujours pas arrivé chez moi"]
JAPANESE = ["返金をお願いします", "アプリが起動しません"]
HINDI = ["मुझे मेरे पैसे वापस चाहिए", "ऐप बार बार बंद हो जाता है"]
ENGLISH = [
    "I was charged twice for my subscription",
    "Kubernetes ingress misroutes websocket traffic",
    "café menu won't load 😡",
    "ERR_CONN_RESET 0x80070057",
    "thx!!",
]
