import pytest

from toolq.broker.address import RedisAddress
from toolq.broker.celery_app import create_app
from toolq.broker.publishers import open_broker
from toolq.settings import Settings


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:a;b@one,two:26380/main/2?sentinel_password=c",
        "sentinel://:a%3Bb@one/2;sentinel://:a%3Bb@two:26380/2?master_name=main&sentinel_password=c",
    ],
)
def test_sentinels_are_named_in_one_url_or_as_celery_names_them(url):
    hosts = [("one", 26379), ("two", 26380)]
    assert RedisAddress.parse(url) == RedisAddress(hosts, "main", 2, None, "a;b", {}, {"password": "c"})


@pytest.mark.parametrize("url", ["redis+cluster://one", "redis://one:7000,two:7000"])
def test_a_cluster_is_refused_by_name(url):
    with pytest.raises(ValueError, match="Redis Cluster is not supported"):
        RedisAddress.parse(url)


@pytest.mark.parametrize(
    "url", ["redis://ann:{}@[::1]:1/3", "redis+sentinel://ann:{}@[::1]:1,[::1]:2/main/3"]
)
def test_celery_gets_a_password_whole_and_shows_it_to_nobody(url):
    app = create_app(url.format("open;ses,a+me%2F"))
    with app.connection_for_read() as connection:
        for _ in range(3):
            login = (connection.userid, connection.password, connection.hostname, connection.virtual_host)
            assert login == ("ann", "open;ses,a+me/", "::1", "3")
            connection.maybe_switch_next()
    assert "open" not in str(app.conf.table())


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("redis://one/1", (None, "p@s/s:%41?#;")),
        ("rediss://ann@one/1", ("ann", "p@s/s:%41?#;")),
        ("sentinel://one/1;sentinel://two/1?master_name=main", (None, "p@s/s:%41?#;")),
        ("redis://:own@one/1", (None, "own")),
    ],
)
def test_a_password_beside_the_url_may_have_any_character(url, login):
    address = RedisAddress.parse(Settings(broker_url=url, broker_password="p@s/s:%41?#;").broker_url)
    assert (address.username, address.password) == login
    assert (address.hosts[0][0], address.database) == ("one", 1)


def test_a_folder_knows_only_the_processes_that_signed_in_there(tmp_path):
    here, alias, other = (open_broker(f"filesystem://{tmp_path}/{name}") for name in ("a", "a/.", "b"))
    alias.sign_in("near", 10)
    other.sign_in("far", 10)
    assert here.absent(["near", "far"]) == ["far"]
