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
}
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
