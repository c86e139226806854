"""The process in which DuckDB runs plans, one at a time."""

from lakeward.priority import QUERY_NICENESS, give_way
from lakeward.wire import Line


def main() -> None:
    give_way(QUERY_NICENESS)
    line = Line()
    from lakeward.query.instances import serve

    serve(line)


if __name__ == "__main__":
    main()
