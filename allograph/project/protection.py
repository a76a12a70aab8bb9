"""All that has to be settled before DVC runs the first of the seven stages."""

from pathlib import Path

from allograph.core.outputs import declared_outputs
from allograph.corpus.inputs import corpus_inputs
from allograph.project.fingerprints import named_paths
from allograph.project.guard import refuse_foreign_files, refuse_inputs_among_outputs
from allograph.project.privacy import keep_out_of_git
from allograph.settings.params import Params


def protect_files(params: Params) -> None:
    outputs = declared_outputs()
    refuse_inputs_among_outputs(named_paths(params), outputs)
    refuse_foreign_files(outputs)


def protect_recordings(params: Params, listed: set[str]) -> None:
    """`listed` are the files that manifests name outside the corpus's own folder."""
    outputs, named = declared_outputs(), named_paths(params)
    refuse_inputs_among_outputs({"corpus": list({Path(file).parent for file in listed})}, outputs)
    private = [*corpus_inputs(params.corpus, params.lang, params.data).corpora, *named.get("train.noise", [])]
    keep_out_of_git(private, listed)
