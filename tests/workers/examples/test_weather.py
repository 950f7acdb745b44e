import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from toolq import ToolError
from toolq.workers.examples import get_weather


def place(name, latitude, population, **regions):
    return {"name": name, "latitude": latitude, "longitude": 2.5, "population": population, **regions}


PARIS = place("Paris", 48.9, 2_000_000, country="France", country_code="FR", admin1="Île-de-France")
PARIS_TEXAS = place("Paris", 33.7, 25_000, country="United States", country_code="US", admin1="Texas")
PLACES = {
    ("Paris", "en"): [PARIS, PARIS_TEXAS],
    ("Paris, France", "en"): [PARIS],
    ("Paris, TX", "en"): [PARIS_TEXAS],
    ("São Paulo", "en"): [place("São Paulo", -23.5, 12_000_000)],
    ("Warszawa", "pl"): [place("Warszawa", 52.2, 1_700_000)],
    ("Київ", "uk"): [place("Київ", 50.5, 2_800_000)],
    ("القاهرة", "ar"): [place("القاهرة", 30.1, 9_600_000)],
    ("서울", "ko"): [place("서울", 37.6, 10_000_000)],
    ("東京", "zh"): [place("東京", 28.0, 300)],
    ("東京", "ja"): [place("東京", 35.7, 9_700_000)],
}


class OpenMeteo(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.queries.append(query)
        if url.path == "/v1/search":
            found = PLACES.get((query["name"], query["language"]))
            answer = {"generationtime_ms": 0.5} | ({"results": found} if found else {})
        else:
            assert url.path == "/v1/forecast"
            degrees = {"celsius": 20.0, "fahrenheit": 68.0}[query["temperature_unit"]]
            values = {"temperature_2m": degrees, "apparent_temperature": degrees - 1, "weather_code": 61}
            values |= {"relative_humidity_2m": 70, "wind_speed_10m": 12.5}
            asked = {name: values[name] for name in query["current"].split(",")}
            answer = {"current": {"time": "2026-05-01T14:15", "interval": 900, **asked}}
        status, body = self.server.fault or (200, json.dumps(answer))
        if status is not None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        server.queries, server.fault = [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPEN_METEO_GEOCODING_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPEN_METEO_FORECAST_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_the_weather_names_the_place_that_was_found():
    assert get_weather("Paris") == {
        "place": "Paris, Île-de-France, France",
        "local_time": "2026-05-01T14:15",
        "conditions": "light rain",
        "temperature": 20.0,
        "feels_like": 19.0,
        "unit": "celsius",
        "humidity_percent": 70,
        "wind_kmh": 12.5,
        "source": "Open-Meteo.com",
    }


def test_fahrenheit_is_asked_of_the_service():
    weather = get_weather("Paris", "fahrenheit")
    assert (weather["temperature"], weather["unit"]) == (68.0, "fahrenheit")


@pytest.mark.parametrize(
    ("city", "latitude"),
    [
        ("Paris, France", 48.9),
        (" Paris，TX ,", 33.7),
        ("Paris, texas, US", 33.7),
        ("Sa\u0303o  Paulo", -23.5),
        ("Київ", 50.5),
        ("القاهرة", 30.1),
        ("서울", 37.6),
        ("東京", 35.7),
    ],
)
def test_a_city_is_found_as_people_write_it(service, city, latitude):
    get_weather(city)
    assert float(service.queries[-1]["latitude"]) == latitude


def test_the_language_of_a_name_can_be_given():
    assert get_weather("Warszawa", language="pl")["place"] == "Warszawa"


@pytest.mark.parametrize(
    ("city", "advice"),
    [
        ("Nowhere&name=Paris", "spelling"),
        ("Paris, Peru", "Paris, Texas, United States"),
        (" ", "Give the name"),
    ],
)
def test_an_unknown_city_gets_advice_and_no_retry(city, advice):
    with pytest.raises(ToolError, match=advice) as caught:
        get_weather(city)
    assert (caught.value.code, caught.value.retry) == ("unknown_city", False)


@pytest.mark.parametrize(
    ("status", "body", "retry"),
    [
        (503, "", True),
        (429, "", True),
        (200, "<html>", True),
        (None, "", True),
        (400, '{"error":true}', False),
    ],
)
def test_only_a_passing_fault_is_retried(service, call, status, body, retry):
    service.fault = status, body
    failure = call("get_weather", city="Paris")
    assert "weather service" in failure.message
    assert failure.retry is retry
