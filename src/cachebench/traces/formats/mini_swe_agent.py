"""mini-swe-agent's trajectories. A reply has the provider's whole response under `extra.response`."""

from collections.abc import Iterator

from cachebench.traces.dialects import is_message
from cachebench.traces.fields import Json, label, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.usage import call_of


def _recognises(record: Json) -> bool:
    if str(record.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    return "info" in record and any(object_at(one, "extra", "response") for one in objects(record.get("messages")))


def _read(log: Log) -> Iterator[Found]:
    for record in log.records():
        builder = log.builder(record.get("instance_id"))
        model = label(object_at(record, "info", "config", "model").get("model_name"))
        for message in objects(record.get("messages")):
            # With the Responses API, the response itself stands in the list.
            response = message if message.get("object") == "response" else object_at(message, "extra", "response")
            call = call_of(response, builder.remarks)
            call.time = call.time or time_of(object_at(message, "extra"), builder.remarks)
            call.model = call.model or model
            call.key = hash((label(response["id"]), call.time, call.input)) if "id" in response else None
            if response is message:
                builder.bill(call)
                for item in objects(message.get("output")):
                    call.reply = builder.add(item, part_of=call.reply)
            elif message.get("role") == "assistant":
                builder.add(message, call)
            elif is_message(message):
                if call.input:
                    builder.bill(call)  # A reply that could not be parsed is logged only with the complaint about it.
                builder.add(message)
        yield builder.trace


FORMAT = Format("mini-swe-agent", _recognises, _read)
