"""Where the corpus's models come from on Hugging Face."""

REPOSITORIES = {
    "embedder": "Xenova/all-MiniLM-L6-v2",
    "pooled_embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "reranker_dynamo": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "gpt2": "distilbert/distilgpt2",
    "resnet": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "whisper": "openai/whisper-tiny",
    "voice": "rhasspy/piper-voices",
    "smollm_cached": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2_cached": "distilbert/distilgpt2",
    "t5": "google-t5/t5-small",
    "detr": "facebook/detr-resnet-50",
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "kokoro": "onnx-community/Kokoro-82M-v1.0-ONNX",
    "dinov2": "facebook/dinov2-small",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "embedder_int8": "Xenova/all-MiniLM-L6-v2",
    "e5_float16": "intfloat/e5-small-v2",
    "tf_resnet": "microsoft/resnet-50",
    "tf_squad": "distilbert/distilbert-base-cased-distilled-squad",
}
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
