"""The endings of the names of audio and video files."""

# Lossless formats come first, for a recording that is there in several.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".aiff", ".aif", ".w64", ".caf", ".au", ".wave", ".bwf", ".rf64", ".aifc", ".snd"),
    *(".nist", ".wv1", ".wv2", ".wv", ".ape", ".shn", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".amr"),
    *(".m4b", ".mka", ".mp2", ".mpga", ".ac3", ".spx", ".awb", ".3ga", ".weba", ".mp4", ".mov", ".webm", ".mkv"),
    *(".avi", ".mpg", ".3gp", ".mpeg", ".m4v", ".mts", ".m2ts", ".m2t", ".ts", ".vob", ".mod", ".tod", ".wmv", ".asf"),
    *(".flv", ".f4v", ".ogv", ".3g2", ".3gpp", ".qt", ".mxf", ".dv"),
)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)
