"""Pipecat with its default turn-taking, on the sound card and the scripted cloud, for the race.

Needs its own environment: pip install 'pipecat-ai[deepgram,openai,local,silero]==1.15.0'

    python -m tools.benchmarks.race -- ENV/bin/python -m tools.benchmarks.pipecat_peer {port}
"""

import asyncio
import sys

from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.deepgram.stt import DeepgramSTTService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.local.audio import LocalAudioTransport, LocalAudioTransportParams
from pipecat.workers.runner import WorkerRunner


async def main(port: int) -> None:
    host = f"127.0.0.1:{port}"
    card = LocalAudioTransport(LocalAudioTransportParams(audio_in_enabled=True, audio_out_enabled=True))
    asr = DeepgramSTTService(api_key="none", base_url=f"ws://{host}")
    # The service falls back to the real host when it cannot use base_url.
    assert host in asr._client._client_wrapper.get_environment().production
    llm = OpenAILLMService(api_key="none", base_url=f"http://{host}/v1")
    tts = OpenAITTSService(api_key="none", base_url=f"http://{host}/v1")
    user, assistant = LLMContextAggregatorPair(
        LLMContext(), user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    )
    worker = PipelineWorker(Pipeline([card.input(), asr, user, llm, tts, card.output(), assistant]))

    @worker.event_handler("on_pipeline_started")  # type: ignore[untyped-decorator]
    async def announce(*_: object) -> None:
        print("ready", flush=True)

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    asyncio.run(main(int(sys.argv[1])))
