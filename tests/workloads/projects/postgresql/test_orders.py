import pg8000.native


def test_a_sum():
    with pg8000.native.Connection("tester", host="localhost", database="postgres") as database:
        database.run("create table orders as select generate_series(1, 100) as amount")
        assert database.run("select sum(amount) from orders") == [[5050]]
