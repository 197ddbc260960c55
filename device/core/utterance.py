"""One person's turn to speak: when to ask for text, and when they have finished.

Pauses are measured in samples, not on the clock, so a busy board never ends a turn on audio
that it has yet to look at. Its state follows from its facts, so the two cannot disagree:

    WAITING_FOR_TEXT -> OPEN -> ENDED      with no reply playing
    OVER_REPLY -> INTERRUPTING -> OPEN     real words over a reply
    OVER_REPLY -> FALSE_ALARM              a noise, or the speaker's own echo
    any -> ASR_DOWN -> FAILED              the recogniser failed, and then the person finished
"""

from dataclasses import dataclass
from enum import Enum, auto

from device.core.policy import Policy, graded_wait
from device.messages.base import PER_MS, Command
from device.messages.errors import Fault
from device.messages.listening import Flush, Heard, KeepListening, Quiet, Shape, Trust, Voiced

FRAME_MS = 32
STIRRING_GRACE_MS = 100  # time for the VAD to judge a sound that starts just as the wait runs out
UNBROKEN_GRACE_MS = 1200  # the VAD has lost the voice, but the room has not fallen quiet
WORDS_MS = 220  # less speech than this interrupts nobody, unless it is a command
BLIP_MS = 128  # in less than this, a doubted command was made up, and other words are background talk
CLEAR_MS = 600  # unsure words interrupt only on this much clear speech, or this share of it
CLEAR_SHARE = 2 / 3
WEAK_CLEAR_MS = 800  # for weak words: a voiced sneeze can fool the VAD, but not for so long
RESUMED_MS = 200  # this much new speech outdates a speculative reply before its words have come
HANGOVER_MS = 250  # a clatter after the last word keeps the VAD high for about this long
ONE_WORD_MS = 700  # more speech than this is several words
FALSE_ALARM_MS = 350  # silence after a noise before the reply goes on
PEEK_MS = 1200  # how often to ask for text while someone talks over a reply
# Far speech may go on under the VAD's threshold. Doubtful text from an early flush is asked for again.
EARLY_FLUSH_MS, SECOND_FLUSH_MS = 200, 400
USUAL_PAUSE_MS, LONG_PAUSE_MS, MOST_EXTRA_MS = 300, 600, 1200
USUAL_FADE_DB, DOUBLING_FADE_DB = 3.0, 2.0  # a fade of so much more doubles the odds that it was the end
LEAST_FOR_PROSODY = 0.05  # no tone of voice makes "with a" a whole sentence


class UtteranceState(Enum):
    """Where an utterance stands. ENDED, FALSE_ALARM and FAILED close it."""

    WAITING_FOR_TEXT = auto()
    OPEN = auto()
    ENDED = auto()
    OVER_REPLY = auto()
    INTERRUPTING = auto()
    FALSE_ALARM = auto()
    ASR_DOWN = auto()
    FAILED = auto()


@dataclass
class Utterance:
    """What is known of one stretch of speech: its length, its pauses and its text so far."""

    turn: int
    policy: Policy
    start: int
    began_at: float
    woken: bool = False
    local_only: bool = False
    background_talk: bool = False
    over_a_reply: bool = False
    over_music: bool = False  # and nobody has called the speaker, so it may be a song's own words
    end: int = 0
    end_at: float = 0.0
    voiced_ms: int = 0
    clear_ms: int = 0
    run_ms: int = 0  # speech since the last flush
    quiet_ms: int = 0
    grace_ms: int = 0
    too_long: bool = False
    flushed: int = 0
    heard: Heard | None = None
    text_at: float = 0.0  # when the present words came, or were known to be all
    speculated_at_ms: int = 0  # `voiced_ms` when the last speculative reply began
    wasted: int = 0
    fault: Fault | None = None
    loading: bool = False  # its recogniser is loading, and has given no text yet
    covered_at: float | None = None  # when "One moment" was said for that
    fade_db: float | None = None
    extra_ms: int = 0  # more patience, for a person who has lately paused for long or been cut off

    def state(self, reply_playing: bool, timed_out: bool, button_held: bool) -> UtteranceState:
        held = button_held and not timed_out and not self.too_long
        if self.fault:
            finished = self.too_long or (self.quiet_ms >= self.policy.wait_ms[Shape.UNSURE] and not held)
            return UtteranceState.FAILED if finished or timed_out else UtteranceState.ASR_DOWN
        if timed_out and not self.silent_for(0):
            return UtteranceState.FAILED
        if reply_playing:
            if self.interrupts:
                return UtteranceState.INTERRUPTING
            passed = timed_out or self.silent_for(FALSE_ALARM_MS)
            return UtteranceState.FALSE_ALARM if passed else UtteranceState.OVER_REPLY
        if not self.heard:
            return UtteranceState.WAITING_FOR_TEXT
        ended = timed_out or (self.silent_for(self._wait_ms(self.heard)) and not held)
        return UtteranceState.ENDED if ended else UtteranceState.OPEN

    def _wait_ms(self, heard: Heard) -> int:
        """By the words, by how the voice ended, and by how this person has paused before."""
        waits = self.policy.wait_ms
        if heard.finished is None:
            return waits[heard.shape]
        if heard.command and heard.shape == Shape.COMPLETE:
            return graded_wait(waits, heard.shape, heard.finished, is_command=True)
        finished = self._with_prosody(heard.finished)
        wait_ms = graded_wait(waits, heard.shape, finished, heard.command)
        return min(wait_ms + round(self.extra_ms * (1 - finished)), max(wait_ms, waits[Shape.DANGLING]))

    def _with_prosody(self, finished: float) -> float:
        """People trail off at the end, and keep their voice up before a pause."""
        if self.fade_db is None or finished <= LEAST_FOR_PROSODY:
            return finished
        odds: float = 2 ** max(-1, min((self.fade_db - USUAL_FADE_DB) / DOUBLING_FADE_DB, 1))
        return finished * odds / (finished * odds + 1 - finished)

    def voiced(self, event: Voiced, interrupting: bool) -> list[Command]:
        if self.too_long:
            return []
        commands: list[Command] = []
        if self.flushed and not self.run_ms:
            commands.append(KeepListening(self.turn, event.start))
        if self.quiet_ms >= LONG_PAUSE_MS and self.has_words and not interrupting:
            self.extra_ms = max(self.extra_ms, min(self.quiet_ms - USUAL_PAUSE_MS, MOST_EXTRA_MS))
        self.end, self.end_at, self.quiet_ms = event.end, event.end_at, 0
        self.voiced_ms += FRAME_MS
        self.clear_ms += FRAME_MS * event.clear
        self.run_ms += FRAME_MS
        self.too_long = self.end - self.start >= self.policy.max_utterance_ms * PER_MS
        if self.too_long or (interrupting and not self.policy.interims and self.run_ms >= PEEK_MS):
            commands.append(self._flush(self.end))
        return commands

    def quiet(self, event: Quiet) -> list[Command]:
        self.quiet_ms, self.fade_db = (event.position - self.end) // PER_MS, event.fade_db
        self.grace_ms = UNBROKEN_GRACE_MS if event.unbroken else STIRRING_GRACE_MS * event.stirring
        if self.run_ms and self.quiet_ms >= self.policy.flush_after_ms:
            return [self._flush(event.position)]
        if self.quiet_ms >= SECOND_FLUSH_MS and self._may_be_clipped:
            self.flushed = event.position
            return [Flush(self.turn, event.position, event.position)]
        return []

    @property
    def _may_be_clipped(self) -> bool:
        """A streaming recogniser hears the rest by itself."""
        if self.policy.interims or self.flushed - self.end >= EARLY_FLUSH_MS * PER_MS:
            return False
        heard = self.paused_on
        return heard is not None and heard.trust != Trust.SURE and not heard.plain_command

    def hear(self, event: Heard, now: float) -> list[Command]:
        if not (self.heard and self.heard.text == event.text and self.heard.covers >= self.end):
            self.text_at = now
        settled = self.heard and self.heard.final and self.paused_on and not self.run_ms
        self.heard, self.loading = event, False
        if settled and not event.final and event.covers >= self.end:
            # The recogniser hears talk that the VAD does not, and need never end that text unasked.
            return [Flush(self.turn, max(self.flushed, event.covers), event.covers)]
        return []

    def _flush(self, position: int) -> Flush:
        self.flushed, self.run_ms = position, 0
        return Flush(self.turn, position, self.end)

    @property
    def paused_on(self) -> Heard | None:
        """The text, if the person is silent and it accounts for all that they have said."""
        needed = self.end if self.policy.interims else max(self.end, self.flushed)
        if self.heard and self.heard.covers >= needed and (self.quiet_ms or self.too_long):
            return self.heard
        return None

    @property
    def ended_early(self) -> Heard | None:
        """A text that the recogniser ended by itself just before the VAD did. Enough to speculate on."""
        heard = self.heard
        if heard and heard.final and not self.run_ms and self.end - heard.covers <= HANGOVER_MS * PER_MS:
            return heard
        return None

    @property
    def has_words(self) -> bool:
        heard = self.heard
        if not heard or heard.shape == Shape.EMPTY or heard.echo or heard.trust == Trust.NONE:
            return False
        if not heard.command:
            return not self.background_talk or (self.voiced_ms >= BLIP_MS and not self.over_a_reply)
        return heard.trust == Trust.SURE or self.clear_ms > 0 or self.voiced_ms >= BLIP_MS

    @property
    def interrupts(self) -> bool:
        """Real words, as against a sneeze, a murmur or the device's own voice."""
        if not (heard := self.heard) or not self.has_words or heard.shape == Shape.FILLER:
            return False
        if heard.plain_command:  # a knock can be written down as one, but is short, unclear and doubted
            return heard.trust != Trust.WEAK or self.clear_ms > 0 or self.sustained
        # The less the recogniser is trusted, the more clear speech is needed.
        least_clear_ms = {
            Trust.WEAK: WEAK_CLEAR_MS,
            Trust.FAIR: min(CLEAR_MS, self.voiced_ms * CLEAR_SHARE),
            Trust.SURE: 0,
        }
        return self.sustained and self.clear_ms >= least_clear_ms[heard.trust]

    @property
    def is_a_phrase(self) -> bool:
        """Several words that the recogniser is sure of, whatever the last one sounds like."""
        sure = self.heard is not None and self.heard.trust == Trust.SURE
        return sure and self.interrupts and self.voiced_ms > ONE_WORD_MS

    @property
    def sustained(self) -> bool:
        return self.voiced_ms >= WORDS_MS

    @property
    def resumed(self) -> bool:
        return self.voiced_ms - self.speculated_at_ms >= RESUMED_MS

    def silent_for(self, wait_ms: int) -> bool:
        """Whether the text is final and that much silence has followed it."""
        if not (heard := self.paused_on) or not heard.final:
            return False
        return self.too_long or self.quiet_ms >= wait_ms + self.grace_ms
