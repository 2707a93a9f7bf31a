r"""Five requests in a gevent worker of gunicorn wait for an upstream that never answers.

python: web
verdict: summary
says: 5 greenlets .*blocked in fetch_price \(gunicorn_upstream.py:\d+\)
says: TCP socket to 127\.0\.0\.1
"""
import urllib.request

from support import send, serve, silent_upstream, stay_ready


def fetch_price(port):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/").read()


def app(environ, start_response):
    start_response("200 OK", [])
    return [fetch_price(environ["QUERY_STRING"]) if environ["QUERY_STRING"] else b""]


if __name__ == "__main__":
    upstream, accepted = silent_upstream()
    server = serve(__file__, "gunicorn", "-k", "gevent")
    requests = [send(server, f"/?{upstream}") for _ in range(5)]
    for _ in requests:
        accepted.acquire()
    stay_ready()
