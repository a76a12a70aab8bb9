# ASCEND: conversations that switch between Mandarin and English. Use lang=zh, and read the mixed error rate.
hub: CAiRE/ASCEND
revision: 737e9800ae31be9932ba8464c80366559bd28424
config: main
splits: {train: train, valid: validation, test: test}
columns: {audio: audio, text: transcription, speaker: original_speaker_id}
