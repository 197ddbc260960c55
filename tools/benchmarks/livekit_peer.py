"""LiveKit Agents set up for low latency, on the sound card and the scripted cloud, for the race.

Needs its own environment: pip install 'livekit-agents[deepgram,openai]==1.8.9'

    python -m tools.benchmarks.race -- ENV/bin/python -m tools.benchmarks.livekit_peer {port} [vad]

Options chosen, all documented:
- The local turn detector (v1-mini) and the bundled Silero VAD, with their default waits.
  With `vad`, silence alone ends a turn. That avoids the 2.5 s wait when the detector is in doubt.
- Preemptive generation and preemptive TTS, with enough tries for a sentence full of pauses.
- Raw PCM from the TTS. No text filters, and a short sentence is spoken without waiting for more.
- Interruption by VAD, no recording and no worker, so nothing calls LiveKit Cloud.

Console mode is deprecated, moves audio in 100 ms blocks and holds back 300 ms before it plays.
The sound card below uses 20 ms blocks instead, with the console's echo canceller settings.
"""

import asyncio
import sys
import time
from typing import Any

import sounddevice
from livekit import rtc
from livekit.agents import Agent, AgentSession, inference, tokenize, tts, utils
from livekit.agents.voice import io
from livekit.plugins import deepgram, openai

RATE = 24_000
STEP = RATE // 100  # The echo canceller takes 10 ms at a time.


def frames(pcm: bytes) -> list[rtc.AudioFrame]:
    starts = range(0, len(pcm), 2 * STEP)
    return [rtc.AudioFrame(bytearray(pcm[at : at + 2 * STEP]), RATE, 1, STEP) for at in starts]


class Microphone(io.AudioInput):  # type: ignore[misc]
    """The sound card's input, with the echo removed."""

    def __init__(self, canceller: rtc.AudioProcessingModule) -> None:
        super().__init__(label="microphone")
        self.canceller, self.loop = canceller, asyncio.get_running_loop()
        self.heard: asyncio.Queue[rtc.AudioFrame] = asyncio.Queue()

    def on_block(self, block: Any, *_: object) -> None:
        for frame in frames(bytes(block)):
            self.canceller.process_stream(frame)
            self.loop.call_soon_threadsafe(self.heard.put_nowait, frame)

    async def __anext__(self) -> rtc.AudioFrame:
        return await self.heard.get()


class Speaker(io.AudioOutput):  # type: ignore[misc]
    """The sound card's output, which the echo canceller hears too."""

    def __init__(self, canceller: rtc.AudioProcessingModule) -> None:
        can = io.AudioOutputCapabilities(pause=True)
        super().__init__(label="speaker", capabilities=can, sample_rate=RATE)
        self.canceller, self.loop = canceller, asyncio.get_running_loop()
        self.waiting = bytearray()
        self.pushed_s = 0.0
        self.flushed = self.paused = False

    def on_block(self, block: Any, *_: object) -> None:
        pcm = b"" if self.paused else bytes(self.waiting[: len(block)])
        del self.waiting[: len(pcm)]
        block[:] = pcm.ljust(len(block), b"\0")
        for frame in frames(bytes(block)):
            self.canceller.process_reverse_stream(frame)
        if self.flushed and not self.waiting:
            self.flushed = False
            self.loop.call_soon_threadsafe(self.finish, False)

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        self.waiting += frame.data
        if not self.pushed_s:
            self.on_playback_started(created_at=time.time())
        self.pushed_s += frame.duration

    def flush(self) -> None:
        super().flush()
        self.flushed = bool(self.pushed_s)

    def clear_buffer(self) -> None:
        self.finish(True)

    def pause(self) -> None:
        self.paused = True

    def resume(self) -> None:
        self.paused = False

    def finish(self, interrupted: bool) -> None:
        if self.pushed_s:
            played_s = self.pushed_s - len(self.waiting) / 2 / RATE
            self.waiting, self.pushed_s, self.flushed = bytearray(), 0.0, False
            self.on_playback_finished(playback_position=played_s, interrupted=interrupted)


async def main(port: int, vad_only: bool) -> None:
    url = f"http://127.0.0.1:{port}/v1"
    canceller = rtc.AudioProcessingModule(
        echo_cancellation=True,
        noise_suppression=True,
        high_pass_filter=True,
        auto_gain_control=True,
    )
    microphone, speaker = Microphone(canceller), Speaker(canceller)
    card = {"samplerate": RATE, "blocksize": 2 * STEP, "channels": 1, "dtype": "int16", "latency": "low"}
    async with utils.http_context.open():
        session: AgentSession[None] = AgentSession(
            stt=deepgram.STT(api_key="none", base_url=f"{url}/listen"),
            llm=openai.LLM(api_key="none", base_url=url),
            tts=tts.StreamAdapter(
                tts=openai.TTS(api_key="none", base_url=url, response_format="pcm"),
                sentence_tokenizer=tokenize.blingfire.SentenceTokenizer(
                    min_sentence_len=1, retain_format=True
                ),
            ),
            tts_text_transforms=None,
            turn_handling={
                "turn_detection": "vad" if vad_only else inference.TurnDetector(version="v1-mini"),
                "interruption": {"mode": "vad"},
                "preemptive_generation": {"preemptive_tts": True, "max_retries": 10},
            },
        )
        session.input.audio, session.output.audio = microphone, speaker
        await session.start(Agent(instructions="Answer briefly."), record=False)
        with (
            sounddevice.RawInputStream(callback=microphone.on_block, **card),
            sounddevice.RawOutputStream(callback=speaker.on_block, **card),
        ):
            print("ready", flush=True)
            await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2:] == ["vad"]))
