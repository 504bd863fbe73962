"""cachebench sim-server"""

import signal
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from cachebench.errors import InputError
from cachebench.settings.agent import TokenScale
from cachebench.settings.base import Group, setting
from cachebench.settings.prices import PriceSettings
from cachebench.settings.simulator import SimulatorSettings
from cachebench.settings.workload import SizeSettings
from cachebench.simulator.server.conditions import Conditions
from cachebench_cli.console import emit, say
from cachebench_cli.flags import takes_settings


class Serving(Group):
    """Server."""

    port: Annotated[int, Field(ge=0, le=65535)] = setting(8400, "Port on 127.0.0.1; 0 takes a free one.", common=True)
    model: str = setting(
        "", "The model whose cache rules, prices and token count to use. Default: those of bare sim.", common=True
    )
    tokenizer: Literal["estimator", "tiktoken"] = setting("estimator", "What the server bills in.")
    token_scale: TokenScale | None = setting(None, "Tokens billed for each that it counts. Default: the model's.")


class ServerOptions(Serving, Conditions, SimulatorSettings, PriceSettings):
    pass


@takes_settings(ServerOptions, without=[name for name in PriceSettings.model_fields if "summarizer" in name])
def command(**flags: Any) -> int:
    """Serve the simulator over HTTP on loopback. GET /books gives its account of what it served."""
    from cachebench.pricing.rates import Rates
    from cachebench.prompts.tokens import usual_token_scale
    from cachebench.providers.prices import rates_for
    from cachebench.providers.routes import parse_target
    from cachebench.simulator.profile import profile_for
    from cachebench.simulator.server.http import SimServer

    options = ServerOptions.parse(flags)
    target = parse_target(spec := f"sim:{options.model}")
    usual_reply = SizeSettings().assumed_reply_tokens
    scale = options.token_scale or usual_token_scale(target.model)
    profile = profile_for(
        target.model, options, tokenizer=options.tokenizer, reply_tokens=usual_reply, token_scale=scale
    )
    rates = Rates.from_flags(options) or rates_for(target, spec=spec, flags="the --price-* flags", offline=True)
    try:
        server = SimServer(profile, rates, options.only(Conditions), options.port)
    except OSError as error:
        raise InputError(f"Port {options.port} cannot be used ({error.strerror}): choose another --port.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        emit(f"{server.url}/v1\n")
        say(f"Simulating {target.model}. Set OPENAI_BASE_URL to the address above; {server.url}/books has the totals.")
        server.serve_forever()
    server.server_close()
    return 0
