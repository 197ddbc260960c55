import pytest

from device.answer.transcript import spoken_part
from device.messages.listening import Shape
from tests.backends.test_transcripts import read

NOISE = """
[BLANK_AUDIO]|[ Silence ]|(upbeat music)|*coughs*|♪ la la la ♪|<unk>|【音乐】|（掌声）|[Music] [Applause]
Thanks for watching!|Thank you so much for watching, and see you next time.|Please like and subscribe.
Subtitles by the Amara.org community|谢谢观看！
字幕由Amara.org社区提供|请不吝点赞 订阅 转发 打赏支持明镜与点点栏目
ご視聴ありがとうございました|Untertitel der Amara.org-Community|© BF-WATCH TV 2021|{music}
시청해주셔서 감사합니다
If you enjoyed this video, please subscribe.|For more information, visit www.fema.gov
"""


@pytest.mark.parametrize("text", NOISE.strip().replace("\n", "|").split("|"))
def test_nothing_is_left_of_labels_and_stock_phrases(text):
    assert spoken_part(text) == ""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[Music] What time is it?", "What time is it?"),
        ("Set a timer (coughs) for 2.5 minutes. Thanks for watching!", "Set a timer for 2.5 minutes."),
        ("Thanks for watching, what time is it?", "what time is it?"),
        ("现在几点，谢谢观看", "现在几点"),
        ("What time is it (phone vibrates)", "What time is it"),
        (">> Who wrote Emma? [BLANK_AUDIO]", "Who wrote Emma?"),
        ("<|zh|><|NEUTRAL|>现在几点？谢谢大家观看。", "现在几点？"),
    ],
)
def test_the_speech_between_them_stays(text, said):
    assert spoken_part(text) == said


@pytest.mark.parametrize(
    "text",
    [
        "Thanks for watching the kids.",
        "Thank you.",
        "How do I subscribe to a newspaper?",
        "What is (3 + 4) * 2 * 5?",
        "Sort [3, 1, 2] and print a[index].",
        "Who is Sting (the singer)?",
        "怎么打开字幕？",
    ],
)
def test_what_people_say_or_type_is_untouched(text):
    assert spoken_part(text) == text


def test_the_reader_hears_no_words_in_a_label_and_a_command_after_one():
    assert read("[BLANK_AUDIO]").shape == read("Thanks for watching!").shape == Shape.EMPTY
    assert read("[Music] What time is it?").command


def test_a_typed_label_does_not_reach_the_llm(speaker, llm):
    one = speaker(llm)
    assert (one.ask("[BLANK_AUDIO]"), one.ask("[Music] What time is it?")) == ("", "It's 12 PM.")
    assert not llm.bodies
