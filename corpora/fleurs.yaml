# FLEURS: about 10 hours of read sentences in each language. It names no speakers.
# For another of its languages, add a line under `config`.
hub: google/fleurs
revision: 70bb2e84b976b7e960aa89f1c648e09c59f894dd
config:
  ar: ar_eg
  cs: cs_cz
  de: de_de
  en: en_us
  fr: fr_fr
  hi: hi_in
  hu: hu_hu
  hy: hy_am
  id: id_id
  it: it_it
  ja: ja_jp
  ka: ka_ge
  ko: ko_kr
  lt: lt_lt
  nl: nl_nl
  pl: pl_pl
  ru: ru_ru
  sv: sv_se
  sw: sw_ke
  th: th_th
  zh: cmn_hans_cn
splits: {train: train, valid: validation, test: test}
columns: {audio: audio, text: raw_transcription}
