"""Which kind of local recogniser a folder holds, found without loading it."""

from pathlib import Path

from device.messages.errors import UsageError

# The makers' own names, then those of the ONNX exports on huggingface.co. The first that exists is used.
_MOONSHINE = (
    ("encoder_model.ort", "encoder_model_quantized.onnx", "encoder_model.onnx"),
    ("decoder_model_merged.ort", "decoder_model_merged_quantized.onnx", "decoder_model_merged.onnx"),
    ("tokenizer.bin", "tokenizer.json"),
)
_FIX = (
    "Name a folder with Whisper for CTranslate2 (model.bin and vocabulary.json or .txt), "
    "or with Moonshine for ONNX (encoder_model, decoder_model_merged and tokenizer)."
)


def whisper_vocabulary(folder: Path) -> Path | None:
    """None if the folder holds no Whisper model."""
    vocabulary = _first(folder, ("vocabulary.json", "vocabulary.txt"))
    return vocabulary if (folder / "model.bin").is_file() else None


def moonshine_files(folder: Path) -> list[Path]:
    """The encoder, the decoder and the tokenizer. Raises UsageError if one is missing."""
    if not folder.is_dir():
        raise UsageError(f"asr.model: there is no folder {folder}.", _FIX)
    found = [path for names in _MOONSHINE if (path := _first(folder, names))]
    if len(found) < len(_MOONSHINE):
        raise UsageError(f"asr.model: {folder} does not hold a whole recogniser.", _FIX)
    return found


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    paths = (at / name for name in names for at in (folder, folder / "onnx"))
    return next((path for path in paths if path.is_file()), None)
