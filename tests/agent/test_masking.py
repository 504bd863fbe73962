import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachebench_agent.recording.masking import mask

KEY = "Zq81Lm" * 6
LINE = "MIIEvQ" + "Zq81Lm+/" * 7 + "Ab"
PEM = ["-----BEGIN RSA PRIVATE KEY-----", LINE, LINE, "Zq81Lm==", "-----END RSA PRIVATE KEY-----"]
SECRETS = [
    *((text, "Zq81Lm") for text in (
        "\n".join(f"{number:6}\t{line}" for number, line in enumerate(PEM, 1)),
        "\n".join(f"-{line}" for line in PEM),
        "\n".join(f"deploy/id_rsa:{number}:{line}" for number, line in enumerate(PEM, 1)),
        "\n".join([PEM[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: DES-EDE3-CBC,5B1C0A9E77D2F344", "", *PEM[1:]]),
        "\n".join(PEM).replace("RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK"),
        "\n".join(PEM[:3]),
        "\n".join(PEM[1:]),
        f'{{"token": "{KEY}", "refresh_token": "{KEY}"}}',
        f"export DEPLOY_TOKEN={KEY}",
        f"clientSecret: '{KEY}'",
        f"gh auth login --token {KEY}",
        f"Authorization: token {KEY}",
        f"Cookie: theme=dark; sid={KEY}",
        f'{{"set-cookie": "sid={KEY}; HttpOnly"}}',
        f"https://hooks.slack.com/services/T01/B02/{KEY}",
        f"https://discord.com/api/webhooks/1234/{KEY}",
        f"AccountName=a;AccountKey={KEY}==;",
        f"SG.{KEY}.{KEY}",
    )),
    *((text, "fish") for text in (
        "DB_PASSWORD=sword$fish&9",
        "DB_PASSWORD=swordfish",
        "SMTP_PASS=swordfish",
        "API_TOKEN=swordfishes",
        "password = sword&fish$",
        "  password: swordfish\n  port: 5432",
        'password = "sword fish and chips"',
        '{"password": "$word&fish1"}',
        "Server=db;Uid=sa;Pwd=sword&fish;Encrypt=yes",
        "Server=db;Password=sword&fish",
        "<password>swordfish</password>",
        "mysql --password=swordfish shop",
        "curl -s -u ann:swordfish http://127.0.0.1/",
    )),
]  # fmt: skip
ORDINARY = """
def login(user: str, password: str, token: Optional[str] = None, secret: SecretStr = DEFAULT_SECRET):
connect(host=host, password=password, token=args.token, api_key=config["key"])
self.password = hash_password(password1)
token = tokens[position1]
const accessToken = await getToken(scope2);
password: string;
id_token = google.oauth2.id_token.fetch(request)
pattern = "(?P<password>[^@]*)"
password: user.password,
if password == confirmation2 or token != other_token2:
{"password": "Enter your password", "type": "password", "token": "identifier", "max_token": 10000000}
{"next_page_token": "CgkI8a2b91x0", "eos_token": "<|end_of_text_1|>"}
DB_PASSWORD=${DB_PASSWORD} GITHUB_TOKEN=$GITHUB_TOKEN API_KEY=your-key-here PWD=/home/ann
token: ${{ secrets.GITHUB_TOKEN }}
password = input("Password: ") + suffix("a")
pem.replace("-----BEGIN PRIVATE KEY-----", "").replace("-----END PRIVATE KEY-----", "")
url = f"https://example.com/?token={token}"
Forgot your password: follow the link. The token expires in 3600 seconds. The cookie: a small file.
"""


@pytest.mark.parametrize(("text", "part"), SECRETS)
def test_a_secret_is_masked_in_plain_text_and_inside_json_which_stays_valid(text, part):
    plain, in_json = mask(f"Before\n{text}\n\nafter."), mask(json.dumps({"output": text, "exit": 0}))
    assert (part in plain, plain[:7], plain[-7:]) == (False, "Before\n", "\nafter.")
    assert (part in in_json, json.loads(in_json)["exit"]) == (False, 0)
    assert mask(plain) == plain


@pytest.mark.parametrize("line", ORDINARY.strip().splitlines())
def test_code_that_only_handles_secrets_is_left_alone(line):
    assert (mask(line), mask(json.dumps(line))) == (line, json.dumps(line))


@given(st.sampled_from(SECRETS), st.integers(-300, 10), st.sampled_from([65_536, 81_920]))
def test_a_secret_is_masked_wherever_it_lies_in_a_long_text(secret, offset, boundary):
    text, _ = secret
    before, after = " " * (boundary + offset), "\n" * 20_000
    assert mask(before + text + after) == before + mask(text + after)
