"""A labelling server whose suggestions are deterministic: rules and accepted mentions alone."""

from contextlib import contextmanager

from servers import run_app

from tpner.labelling.app import create_labelling_app
from tpner.labelling.learner import Learner
from tpner.labelling.session import Session
from tpner.labelling.store import LabelStore
from tpner.records import Record
from tpner.templates.schema import PartialSchema

SCHEMA = PartialSchema.parse({"types": {"银行": {"words": ["招行"]}, "费用": {}}}, source="")


def create_session(output, texts, *, schema=SCHEMA, model=None, fine_tuner=None, **options):
    pool = [text if isinstance(text, Record) else Record(text) for text in texts]
    learner = Learner(model, fine_tuner, output.with_name("model"))
    return Session(pool, LabelStore(output, list(schema.types)), learner, schema, **options)


@contextmanager
def serve_session(output, texts, *, port=None, api_key=None, **options):
    session = create_session(output, texts, **options)
    with run_app(create_labelling_app(session, api_key=api_key), port) as url:
        yield url
