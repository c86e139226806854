"""The process that turns SQL into DuckDB's syntax tree, and back. A short text can have a tree of any size."""

from lakeward.wire import Frame, Line

_ASKS = {
    ord("P"): "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true)",
    ord("R"): "SELECT json_deserialize_sql($1)",
}
_MAX_REPLY_CHARACTERS = 32 * 2**20


def main() -> None:
    line = Line()
    import duckdb

    database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    for request in line.requests():
        try:
            reply = database.execute(_ASKS[request[0]], [request[1:].decode()]).fetchall()[0][0]
        except duckdb.Error:
            line.send(Frame.FAILED, b"it uses syntax that is not supported here. Write it in another way.")
            continue
        if len(reply) > _MAX_REPLY_CHARACTERS:
            line.send(Frame.FAILED, b"it is too complex. Split it up, or put long lists in a table.")
        else:
            line.send(Frame.DONE, reply.encode())


if __name__ == "__main__":
    main()
