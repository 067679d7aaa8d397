import pytest

from agents.scripted import Refuse, Say
from tests.support.jobs import make_job, run_for_real

pytestmark = pytest.mark.django_db(transaction=True)
MODELS = ["claude-sonnet-5-6", "claude-haiku-5-5"]


def rejected(message):
    return Refuse(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


@pytest.mark.parametrize(
    ("reply", "outcomes"),
    [
        (Say("", stop_reason="refusal", category="cyber"), ["refused", "ok"]),
        (rejected("prompt is too long: 250000 tokens > 200000 maximum"), ["bad_request", "ok"]),
        (rejected("messages: roles must alternate"), ["bad_request"]),
    ],
)
def test_the_next_model_is_asked_unless_the_request_is_wrong_for_all(provider, reply, outcomes):
    provider.script = [reply, Say("Done.")]
    done = run_for_real(make_job(prompt="Hello", models=MODELS, max_turns=2))
    assert [attempt.outcome for attempt in done.attempts.all()] == outcomes
    assert [call.body["model"] for call in provider.calls] == MODELS[: len(outcomes)]


def test_a_job_can_ask_for_a_refusal_to_be_retried(provider):
    provider.script = [Say("", stop_reason="refusal"), Say("Done.")]
    done = run_for_real(make_job(prompt="Hello", retry={"on": "refused", "base": "10ms"}))
    assert [attempt.outcome for attempt in done.attempts.all()] == ["refused", "ok"]
