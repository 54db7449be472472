"""The servers of the made-up chat and forge."""

from tests.doubles.server import Double, Response
from tests.repos import git

REPO = "acme/shop"


class ParleyDouble(Double):
    def __init__(self):
        super().__init__()
        self.messages = []
        self.settings = {"url": self.url, "token": "parley-hook-token"}

    def write(self, text, user="ada", channel="general", thread=None, **more):
        message = {"id": f"m{len(self.messages)}", "text": text, "user": user, "channel": channel, "thread": thread}
        self.messages.append(message | more)
        return message

    def posts(self, root):
        return [item["text"] for item in self.messages if item["user"] == "spola" and item["thread"] == root["id"]]

    def handle(self, request):
        if request.path == "/staff":
            return Response(["ada"])
        if request.method == "POST":
            return Response(self.write(user="spola", **request.data))
        return Response([item for item in self.messages if item.get("mark") == request.query["mark"]])


class AnvilDouble(Double):
    def __init__(self, folder, source):
        super().__init__()
        self.remote, self.changes, self.public = folder / "anvil.git", {}, False
        git(folder, "clone", "--quiet", "--bare", source, self.remote)
        self.settings = {"url": self.url, "repos": [REPO]}

    def handle(self, request):
        if request.path == "/repo":
            if request.query["name"] != REPO:
                return Response({}, 404)
            return Response({"url": str(self.remote), "default_branch": "main", "public": self.public})
        number = len(self.changes) + 1
        change = self.changes.setdefault(
            request.data["branch"], {"number": number, "url": f"{self.url}/changes/{number}"}
        )
        change |= request.data
        return Response(change)
