"""`verify` with the keys that describe a sender's own way of signing."""

import base64
import hashlib
import json
import subprocess
import time
from urllib.parse import urlencode

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from consoleapp.streams import example
from ingest.streams import ConfigError, signatures
from ingest.streams.presets import TimedSignature
from ingest.streams.signatures import TOLERANCE, Claim, Signature, Unverified
from tests.senders.requests import SECRET, mac

BODY = b'{"id": "e1"}'
FORM = "application/x-www-form-urlencoded"
IN_TWO_HEADERS = 'scheme = "hmac", prefix = "v0=", timestamp_header = "X-Time", signed = "v0:{timestamp}:{body}"'
IN_ONE_HEADER = 'scheme = "hmac", prefix = "v1=", timestamp_prefix = "t=", signed = "{timestamp}.{body}"'
OF_THE_URL = 'scheme = "hmac", algorithm = "sha1", encoding = "base64", signed = "{url}{form}"'
BY_KEY = 'scheme = "ecdsa", encoding = "base64", timestamp_header = "X-Time", signed = "{timestamp}{body}"'


def verify(keys):
    return f'ordering = "none"\nverify = {{ header = "X-Seal", secret_env = "SENDER_SECRET", {keys} }}'


def in_base64(raw):
    return base64.b64encode(raw).decode()


def public(key):
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return in_base64(key.public_key().public_bytes(*form))


def test_a_time_in_its_own_header_is_signed_and_fresh(inbox, post):
    def headers(at, signed_at=None):
        return {"X-Time": str(at), "X-Seal": "v0=" + mac(b"v0:%d:%s" % (signed_at or at, BODY)).hex()}

    stream, now = inbox(verify(IN_TWO_HEADERS)), int(time.time())
    assert "is wrong" in post(stream, BODY, headers(now, now - 600)).json()["detail"]
    assert "is wrong" in post(stream, BODY + b" ", headers(now)).json()["detail"]
    assert "5m old" in post(stream, BODY, headers(now - 600)).json()["detail"]
    assert "no X-Time" in post(stream, BODY, headers(now) | {"X-Time": ""}).json()["detail"]
    assert "no Unix time" in post(stream, BODY, headers(now) | {"X-Time": "noon"}).json()["detail"]
    assert "start with v0=" in post(stream, BODY, headers(now) | {"X-Seal": "v1=00"}).json()["detail"]
    assert not stream.events.exists()
    assert post(stream, BODY, headers(now)).json()["accepted"] == 1
    assert "x-seal" not in stream.events.get().payload.headers


@pytest.mark.parametrize("per_second", [1, 1000])
def test_one_header_lists_the_time_and_signatures(inbox, post, per_second):
    def status(layout, age=0):
        at = int((time.time() - age) * per_second)
        return post(stream, BODY, {"X-Seal": layout.format(at, mac(b"%d.%s" % (at, BODY)).hex())}).status_code

    stream = inbox(verify(IN_ONE_HEADER))
    for layout in ("t={},v1={}", "t={}, v1={}", "v1={1};t={0}", "t={},v1=00, v1={} ,v0=00"):
        assert [status(layout, age) for age in (0, 280, 320, -320)] == [200, 200, 401, 401]
    assert [status(layout) for layout in ("t={},v0={}", "t={},xv1={}", "v1={1}", "t=1{},v1={}")] == [401] * 4


def test_placeholders_in_a_body_stay_text(inbox, post):
    stream = inbox(verify('scheme = "hmac", timestamp_header = "X-Time", signed = "{body}é{timestamp}"'))
    body, now = b'{"id": "{timestamp}"}', str(int(time.time()))
    assert post(stream, body, {"X-Time": now, "X-Seal": mac(body + f"é{now}".encode()).hex()}).json()["accepted"] == 1


def test_the_example_in_twilios_documentation_is_accepted(inbox, monkeypatch):
    monkeypatch.setenv("SENDER_SECRET", "12345")
    check = inbox(verify(OF_THE_URL)).policy.verify.check_headers(
        {"host": "mycompany.com", ":path": "/myapp.php?foo=1&bar=2", "x-seal": "RSOYDt4T1cUTdK1PDd93/VVr8B8="}
    )
    form = {"Digits": "1234", "To": "+18005551212", "From": "+14158675309", "Caller": "+14158675309"}
    check(urlencode(form | {"CallSid": "CA1234567890ABCDE"}).encode())
    with pytest.raises(Unverified):
        check(urlencode(form).encode())


@pytest.fixture
def post_to_url(client, settings):
    settings.ALLOWED_HOSTS = ["*"]

    def post(stream, signed, body, query="", host="hooks.test"):
        path = f"/in/{stream.name}"
        headers = {"host": host, "x-seal": in_base64(mac(signed.replace("PATH", path).encode(), "sha1"))}
        return client.post(path + query, body, content_type=FORM, headers=headers).status_code

    return post


def test_a_url_is_signed_with_or_without_its_port(inbox, post_to_url):
    stream = inbox(verify(OF_THE_URL))
    for host, origin, status in [
        ("hooks.test", "https://hooks.test", 200),
        ("hooks.test", "https://hooks.test:443", 200),
        ("hooks.test", "http://hooks.test:80", 200),
        ("hooks.test:8443", "https://hooks.test:8443", 200),
        ("hooks.test:8443", "https://hooks.test", 200),
        ("[::1]:8000", "http://[::1]:8000", 200),
        ("hooks.test", "https://hooks.test:8443", 401),
        ("hooks.test", "https://other.test", 401),
    ]:
        assert post_to_url(stream, f"{origin}PATH?a=%2F+b&Sid1", b"Sid=1", "?a=%2F+b&", host) == status
    assert post_to_url(stream, "https://hooks.testPATHSid1", b"Sid=1", "?a=1") == 401


def test_url_names_the_address_that_a_proxy_rewrites(inbox, post_to_url):
    stream = inbox(verify(f'{OF_THE_URL}, url = "https://public.test/sms"'))
    assert post_to_url(stream, "https://public.test:443/sms?a=1Sid1", b"Sid=1", "?a=1") == 200
    assert post_to_url(stream, "https://hooks.testPATHSid1", b"Sid=1") == 401


def test_every_value_of_a_form_is_signed(inbox, post_to_url):
    stream, signed = inbox(verify(OF_THE_URL)), "https://hooks.testPATHBodyé +EmptyTo1To2a\ufffd"
    form = b"a=%EF%BF%BD&To=2&To=1&To=2&Empty=&Body=%C3%A9+%2B"
    for changed in (form + b"&b=", form + b"&To=3", form.replace(b"%EF%BF%BD", b"%FF"), form + b"&" * 10_000):
        assert post_to_url(stream, signed, changed) == 401
    assert post_to_url(stream, signed, form) == 200


def test_json_is_signed_by_its_hash_in_the_url(inbox, post_to_url):
    stream, query = inbox(verify(OF_THE_URL)), f"?bodySHA256={hashlib.sha256(BODY).hexdigest()}"
    assert post_to_url(stream, f"https://hooks.testPATH{query}", BODY + b" ", query) == 401
    assert post_to_url(stream, "https://hooks.testPATH", BODY) == 401
    assert post_to_url(stream, "https://hooks.testPATH?bodySHA256=", BODY, "?bodySHA256=") == 401
    assert not stream.events.exists()
    assert post_to_url(stream, f"https://hooks.testPATH{query}", BODY, query) == 200


def test_a_public_key_checks_what_the_private_one_signed(inbox, post, monkeypatch):
    def headers(key, age=0):
        at = int(time.time()) - age
        return {"X-Time": str(at), "X-Seal": in_base64(key.sign(b"%d%s" % (at, BODY), ec.ECDSA(hashes.SHA256())))}

    old, new, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    monkeypatch.setenv("OLD", public(old))
    monkeypatch.setenv("NEW", public(new))
    stream = inbox(verify(BY_KEY).replace('"SENDER_SECRET"', '["NEW", "OLD"]'))
    wrong = [headers(other), headers(new, age=600), headers(new, age=9) | {"X-Time": str(int(time.time()))}]
    for one in wrong + [headers(new) | {"X-Seal": junk} for junk in ("é", "AAAA", "=")]:
        assert post(stream, BODY, one).status_code == 401
    assert post(stream, BODY + b" ", headers(new)).status_code == 401
    assert not stream.events.exists()
    assert [post(stream, BODY, headers(key)).status_code for key in (old, new)] == [200, 200]
    monkeypatch.setenv("SENDER_SECRET", public(ed25519.Ed25519PrivateKey.generate()))
    with pytest.raises(ConfigError, match="public key"):
        inbox(verify(BY_KEY))


def test_a_secret_in_a_named_header_is_never_stored(inbox, post):
    stream = inbox(verify('scheme = "bearer"'), 'keep_headers = ["*"]')
    for headers in ({}, {"X-Seal": "é"}, {"X-Seal": SECRET[:-1]}, {"Authorization": f"Bearer {SECRET}"}):
        assert "X-Seal header" in post(stream, BODY, headers).json()["detail"]
    assert post(stream, BODY, {"X-Seal": SECRET, "X-Copy": SECRET}).json()["accepted"] == 1
    assert SECRET not in json.dumps(stream.events.get().payload.headers)
    assert not stream.policy.stored_headers.keeps("x-seal")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('scheme = "hmac", timestamp_header = "X-Time", signed = "{timestamp}"', "signed.* leaves out {body}"),
        ('scheme = "hmac", signed = "{url}"', "signed.* leaves out {body}"),
        ('scheme = "hmac", signed = "{form}"', "{form} needs {url}"),
        ('scheme = "hmac", signed = "{time}{body}"', "{time} is unknown"),
        ('scheme = "hmac", signed = "{timestamp:{body}"', "is unknown"),
        ('scheme = "hmac", signed = "{timestamp}{body}"', "timestamp_header: missing"),
        ('scheme = "hmac", timestamp_header = "X-Time"', "timestamp_header: .* not signed"),
        ('scheme = "hmac", timestamp_prefix = "t="', "timestamp_prefix: .* not signed"),
        ('scheme = "hmac", url = "https://a.test/in/s"', "url: it only has meaning"),
        (f'{OF_THE_URL}, url = "https://a.test/in/s?a=1"', "url.* without a query"),
        ('scheme = "bearer", signed = "{body}"', "signed: it only has meaning"),
        ('scheme = "stripe"', "header: it only has meaning"),
        (BY_KEY, "public key"),
    ],
)
def test_a_signature_that_proves_too_little_is_refused(inbox, keys, message):
    with pytest.raises(ConfigError, match=message):
        inbox(verify(keys))


@pytest.mark.parametrize("keys", [IN_TWO_HEADERS, IN_ONE_HEADER, OF_THE_URL, 'scheme = "bearer"'])
def test_the_consoles_example_is_accepted(inbox, client, tmp_path, keys):
    stream = inbox(verify(keys))
    command = example.curl(stream.policy, f"http://localhost/in/{stream.name}", tmp_path).command
    words = subprocess.check_output(["sh", "-ec", command.replace("curl", r"printf '%s\n'")], text=True).splitlines()
    headers = dict(words[n + 1].split(": ") for n, word in enumerate(words) if word == "-H") | {"Host": "localhost"}
    answer = client.post(words[0], words[-1], content_type=headers.pop("Content-Type"), headers=headers)
    assert answer.json()["accepted"] == 1


def test_unused_keys_are_not_stored(inbox):
    stored = inbox(verify('scheme = "hmac"')).policy.model_dump(mode="json")
    assert "handshake" not in stored
    assert not stored["verify"].keys() & {"signed", "timestamp_header", "timestamp_prefix", "url"}


def test_a_python_preset_may_still_bring_its_own_signature():
    class Own(Signature):
        header = "X-Seal"

        def claim(self, headers):
            return Claim([headers["x-seal"]], "lead")

        def sign(self, secret, text):
            return mac(text).hex()

    now = int(time.time())
    timed = TimedSignature("X-Seal", "at", "mac", "|", "/"), f"at={now}|mac={mac(b'%d/%s' % (now, BODY)).hex()}"
    for signature, value in [(Own(), mac(b"lead" + BODY).hex()), timed]:
        claim = signature.claim({"x-seal": value})
        signature.check(claim, BODY, [SECRET], TOLERANCE)
        with pytest.raises(Unverified):
            signature.check(claim, b"{}", [SECRET], TOLERANCE)


def test_a_wrong_svix_signature_is_named_by_the_header_that_came():
    scheme = signatures.StandardWebhooks()
    claim = scheme.claim({"svix-id": "m", "svix-timestamp": "1735689600", "svix-signature": "v1,AAAA"})
    with pytest.raises(signatures.Unverified, match="in svix-signature is wrong"):
        scheme.check(claim, b"{}", ["whsec_" + "A" * 32], signatures.TOLERANCE)
