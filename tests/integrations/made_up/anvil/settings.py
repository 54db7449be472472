from config.section import ForgeTable


class Anvil(ForgeTable):
    url: str


TABLE = (Anvil | None, None)
