from config.tables.values import ForgeTable


class Anvil(ForgeTable):
    url: str


TABLE = (Anvil | None, None)
