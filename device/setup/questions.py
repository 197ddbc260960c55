"""What `earshot setup` asks, in order. Each question is one setting and one flag."""

from typing import Literal, NamedTuple, get_args, get_origin, get_type_hints

from device.settings.schema import Settings


class Question(NamedTuple):
    flag: str
    key: str
    text: str

    @property
    def choices(self) -> tuple[str, ...]:
        section, _, name = self.key.partition(".")
        kind = get_type_hints(get_type_hints(Settings)[section])[name]
        return get_args(kind) if get_origin(kind) is Literal else ()


_URL, _KEY, _APP = "Address, if not the vendor's", "API key", "App id, for an older account"
STEPS = {
    "microphone": (
        Question("microphone", "audio.input", "Microphone"),
        Question("channel", "audio.input_channel", "Channel of the microphone"),
    ),
    "speaker": (Question("speaker", "audio.output", "Speaker"),),
    "language": (Question("language", "device.language", "Language"),),
    "listen": (
        Question("mode", "listen.mode", "What starts a turn: any speech, the wake word or the button"),
        Question("wake-word", "listen.wake_word", "Wake word: okay_nabu, alexa, hey_jarvis or hey_mycroft"),
    ),
    "asr": (
        Question("asr", "asr.provider", "Speech recogniser"),
        Question("asr-url", "asr.url", _URL),
        Question("asr-region", "asr.region", "Region"),
        Question("asr-key", "asr.api_key", _KEY),
        Question("asr-app-id", "asr.app_id", _APP),
        Question("asr-model", "asr.model", "Model"),
    ),
    "llm": (
        Question("llm", "llm.provider", "Language model"),
        Question("llm-url", "llm.url", _URL),
        Question("llm-key", "llm.api_key", _KEY),
        Question("llm-model", "llm.model", "Model"),
    ),
    "tts": (
        Question("tts", "tts.provider", "Speech synthesiser"),
        Question("tts-url", "tts.url", _URL),
        Question("tts-region", "tts.region", "Region"),
        Question("tts-key", "tts.api_key", _KEY),
        Question("tts-app-id", "tts.app_id", _APP),
        Question("tts-model", "tts.model", "Model"),
        Question("tts-voice", "tts.voice", "Voice"),
    ),
    "broker": (
        Question("broker", "mqtt.url", "MQTT broker, as mqtt://HOST or mqtts://HOST"),
        Question("broker-user", "mqtt.username", "User at the broker"),
        Question("broker-password", "mqtt.password", "Password at the broker"),
        Question("broker-ca", "mqtt.ca", "File with the broker's CA, if it is a private one"),
    ),
}
