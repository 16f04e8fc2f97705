"""OpenSearch as the target of the elasticsearch sink."""

import json
import re
from decimal import Decimal
from http import HTTPStatus
from urllib.parse import quote

from sink_harness import Target

from support import wait_until


def path_of(table):
    name = f"{table.schema}.{table.name}".encode()
    return "/" + quote(re.sub(rb"[^a-z0-9._+-]", lambda m: b"%%%02x" % m[0][0], name), safe="")


class OpenSearchTarget(Target):
    kind = "elasticsearch"

    def __init__(self, server):
        if not server.process.running:
            server.start()
        server.call("DELETE", "/*")
        self.server = server
        self.to = server.url
        self.more_args = []
        self.call = server.call
        self.start, self.stop, self.kill = server.start, server.stop, server.kill

    def args(self):
        return ["--to", self.to, *self.more_args]

    def documents(self, path):
        def search():
            """An index that the sink has just made is unavailable until its shard has started."""
            for method, action in ("POST", "_refresh?"), ("GET", "_search?size=10000&"):
                status, answer = self.server.send(method, f"{path}/{action}ignore_unavailable=true")
                if status == HTTPStatus.SERVICE_UNAVAILABLE:
                    return None
                assert status == HTTPStatus.OK, answer
            return json.loads(answer, parse_float=Decimal)

        found = wait_until(search, "the index to be available")
        return {hit["_id"]: hit["_source"] for hit in found["hits"]["hits"]}

    def rows(self, table):
        return list(self.documents(path_of(table)).values())

    def put_row(self, table, row):
        self.call("PUT", f"{path_of(table)}/_doc/{row['id']}", row)

    def drop_row(self, table, key):
        self.call("DELETE", f"{path_of(table)}/_doc/{key}")

    def reject_poison(self, table, on):
        """A field's type cannot change, so the index is made anew with the same documents."""
        path = path_of(table)
        documents = self.documents(path)
        self.call("DELETE", path)
        names = {"type": "constant_keyword", "value": "good"} if on else {"type": "keyword"}
        self.call("PUT", path, {"mappings": {"properties": {"name": names}}})
        for row in documents.values():
            self.put_row(table, row)
