"""`EXPECTED` in every text format and layout that tpner reads, by file name."""

import json

from sample_files import SPAN, create_rows

VALUE = {"start": 1, "end": 3, "text": "电费", "labels": ["FEE"]}
RESULT = {"id": "a", "from_name": "ner", "to_name": "text", "type": "labels", "value": VALUE}
TAGS = ["O", "B-FEE", "I-FEE"]


def create_tasks(*results, key="annotations", text_key="text"):
    tasks = [
        {"data": {text_key: "查电费"}, key: [{"result": results}]},
        {"data": {text_key: "没标"}, key: []},
        {"data": {text_key: "好的"}, key: [{"result": []}]},
    ]
    return json.dumps(tasks, indent=1)


def create_token_rows(tokens_key, labels_key, labels, empty, **others):
    return [
        {tokens_key: ["查", "电", "费"], labels_key: labels, **others},
        {tokens_key: ["好", "的"], labels_key: empty, **others},
    ]


SAMPLES = {
    "tpner.jsonl": create_rows("entities", [SPAN]),
    "prodigy.jsonl": [
        {
            "text": "查电费",
            "spans": [SPAN | {"token_end": 2}],
            "_input_hash": 1,
            "answer": "accept",
        },
        {"text": "查电费", "spans": [], "_input_hash": 2, "answer": "reject"},
        {"text": "好的", "_input_hash": 3, "answer": "accept"},
    ],
    "cluener.json": create_rows("label", {"FEE": {"电费": [[1, 2]]}}, {}),
    "doccano.jsonl": create_rows("label", [[1, 3, "FEE"]]),
    "doccano-data.jsonl": create_rows("label", [[1, 3, "FEE"]], text_key="data"),
    "doccano-labels.txt": create_rows("labels", [[1.0, "3", "FEE"]]),
    "doccano-relations.jsonl": create_rows(
        "entities", [{"start_offset": 1, "end_offset": 3, "label": "FEE"}]
    ),
    "concatenated.jsonl": [
        {"text": "查电费", "label": [[1, 3, "FEE"]]},
        {"text": "好的", "entities": []},
    ],
    "cmeee.json": create_rows(
        "entities", [{"start_idx": 1, "end_idx": 2, "type": "FEE", "entity": "电费"}]
    ),
    "cmeee-v2.json": create_rows(
        "entities", [{"start_idx": 1, "end_idx": 3, "type": "FEE", "entity": "电费"}]
    ),
    "ccks.txt": create_rows(
        "entities", [{"start_pos": 1, "end_pos": 3, "label_type": "FEE"}], text_key="originalText"
    ),
    "inclusive.jsonl": create_rows(
        "items", [{"start": 1, "end": 2, "type": "FEE", "word": "电费"}]
    ),
    "pair.jsonl": create_rows("entity_list", [{"text": "电费", "type": "FEE", "span": [1, 3]}]),
    "brat-rows.json": create_rows("labels", [["T0", "FEE", 1, 3, "电费"]]),
    "brat-lines.jsonl": create_rows("ann", ["T1\tFEE 1 3\t电费", "A1\tNegated T1"]),
    "brat-objects.jsonl": create_rows(
        "entities", [{"id": "T1", "type": "FEE", "offsets": [[1, 3]], "text": ["电费"]}]
    ),
    "mention-first.jsonl": create_rows("labels", [["电费", "FEE", 1, 2]]),
    "uie.txt": [
        {"content": "查电费", "result_list": [], "prompt": "DEV"},
        {"content": "好的", "result_list": [], "prompt": "FEE"},
        {
            "content": "查电费",
            "result_list": [{"text": "电费", "start": 1, "end": 3}],
            "prompt": "FEE",
        },
        {
            "content": "查电费",
            "result_list": [{"text": "查", "start": 0, "end": 1}],
            "prompt": "电费的操作",
        },
    ],
    "gliner.json": json.dumps(create_token_rows("tokenized_text", "ner", [[1, 2, "FEE"]], [])),
    "spert.json": [
        {
            "tokens": ["查", "电费"],
            "entities": [{"type": "FEE", "start": 1, "end": 2}],
            "relations": [],
        },
        {"tokens": ["好的"], "entities": [], "relations": []},
    ],
    "w2ner.json": json.dumps(
        create_token_rows("sentence", "ner", [{"index": [1, 2], "type": "FEE"}], [])
    ),
    "spacy-pairs.json": '[["查电费", {"entities": [[1, 3, "FEE"]]}],\n["好的",{"entities":[]}]]\n',
    "spacy-pairs.jsonl": [["查电费", {"entities": [[1, 3, "FEE"]]}], ["好的", {"entities": []}]],
    "spacy-doc.jsonl": [
        {
            "text": "查电费",
            "ents": [SPAN],
            "tokens": [{"id": 0, "start": 0, "end": 1, "tag": "VV"}],
        },
        {"text": "好的", "ents": [], "tokens": [{"id": 0, "start": 0, "end": 2, "tag": "IJ"}]},
    ],
    "rasa.json": json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": [
                    {
                        "text": "查电费",
                        "entities": [{"start": 1, "end": 3, "value": "费用", "entity": "FEE"}],
                    },
                    {"text": "好的", "intent": "affirm"},
                ],
                "entity_synonyms": [{"value": "费用", "synonyms": ["电费"]}],
            }
        },
        indent=1,
    ),
    "rasa.yml": 'nlu:\n- intent: ask\n  examples: |\n    - 查[电费]{"entity": "FEE"}\n    - 好的\n',
    "rasa-short.yaml": (
        "nlu:\n- synonym: 费用\n  examples: |\n    - 电费\n"
        "- intent: ask\n  examples:\n  - text: 查[电费](FEE:费用)\n  - text: 好的\n"
    ),
    "studio.json": create_tasks(RESULT, {"type": "relation"}, text_key="ner"),
    "studio-completions.json": create_tasks(RESULT, key="completions"),
    "studio-per-region.json": create_tasks(
        RESULT,
        RESULT | {"type": "choices", "value": {"start": 1, "end": 3, "choices": ["确定"]}},
        RESULT | {"type": "textarea", "value": {"start": 1, "end": 3, "text": ["本月电费"]}},
        RESULT | {"id": "b", "value": {"start": 0, "end": 1, "text": "查", "labels": []}},
    ),
    "studio-min.json": json.dumps(
        [
            {"text": "查电费", "id": 1, "ner": [VALUE], "annotation_id": 1},
            {"text": "没标", "id": 2, "annotation_id": None},
            {"text": "好的", "id": 3, "annotation_id": 2},
        ]
    ),
    "tokens.jsonl": [
        {"tokens": ["查", "电费"], "ner_tags": ["O", "B-FEE"], "chunk_tags": ["B-VP", "B-NP"]},
        {"tokens": ["好", "的"], "ner_tags": ["O", "O"], "chunk_tags": ["O", "O"]},
    ],
    "text-tokens.jsonl": create_token_rows("text", "labels", TAGS, ["O", "O"]),
    "words.jsonl": create_token_rows("words", "ner", TAGS, ["O", "O"]),
    "unknown-keys.jsonl": create_token_rows("x", "y", TAGS, ["O", "O"], id="a"),
    "bare-list.jsonl": create_token_rows("tokens", "tags", ["O", "FEE", "FEE"], ["O", "O"]),
    "bio.txt": "查 O\n电 B-FEE\n费 I-FEE\n\n好 O\n的 O\n",
    "bioes.tsv": "查\tO\n电\tB-FEE\n费\tE-FEE\n\n好\tO\n的\tO\n",
    "tag-first.bio": "O\t查\nS-FEE\t电费\n\nO\t好的\n",
    "2003.conll": "-DOCSTART- -X- O O\n\n查 v B-VP O\n电费 n B-NP I-FEE\n\n好的 a O O\n",
    "numbered.txt": "1\t查\tO\n2\t电\tB-FEE\n3\t费\tI-FEE\n\n1\t好\tO\n2\t的\tO\n",
    "numbered-only.txt": "0 查 O\n1 电 B-FEE\n2 费 I-FEE\n0 好 O\n1 的 O\n",
    "offsets.txt": "s1 0 1 查 O\ns1 1 3 电费 B-FEE\n\ns2 0 2 好的 O\n",
    "comments.iob2": (
        "# sent_id = 1\n# text = 查电费\n1\t查\tO\t-\n"
        "2\t电费\tB-FEE\t-\n\n#\tsource\n1\t好的\tO\t-\n"
    ),
    "two-tag-columns.txt": "1\t查\tO\tO\n2\t电费\tB-FEE\tO\n\n1\t好的\tO\tO\n",
    "column-header.tsv": "word\ttag\n查\tO\n电费\tB-FEE\n\n好的\tO\n",
    "weibo.conll": "查0\tO\n电0\tB-FEE\n费1\tI-FEE\n\n好0\tO\n的1\tO\n",
    "suffix.txt": "查\tO\n电\tFEE-B\n费\tFEE-I\n\n好\tO\n的\tO\n",
    "bare.txt": "查 O\n电 FEE\n费 FEE\n\n好 O\n的 O\n",
    "token-rows.csv": "word,tag\n查,O\n电,B-FEE\n费,I-FEE\n,\n好,O\n的,O\n",
    "token-rows-headless.csv": "查,O\n电,B-FEE\n费,I-FEE\n\n好,O\n的,O\n",
    "token-rows-id.csv": "sentence_id,words,labels\n7,查,O\n7,电费,B-FEE\n8,好,O\n8,的,O\n",
    "token-rows-id-last.csv": "字,标签,句号\n查,O,1\n电费,B-FEE,1\n好,O,2\n的,O,2\n",
    "token-rows-kaggle.csv": (
        "Sentence #,Word,POS,Tag\nSentence: 1,查,v,O\n,电费,n,B-FEE\nSentence: 2,好,a,O\n,的,u,O\n"
    ),
    "tags.csv": "id,text,BIO\n1,查电费,O B-FEE I-FEE\n2,好的,O O\n",
    "headless.tsv": "查电费\tO B-FEE I-FEE\n好的\tO O\n",
    "headless.csv": "查电费,O B-FEE I-FEE\n好的,O O\n",
    "paddle.tsv": "text_a\tlabel\n查\x02电\x02费\tO\x02B-FEE\x02I-FEE\n好\x02的\tO\x02O\n",
    "paddle-headless.txt": "查\x02电\x02费\tO\x02FEE-B\x02FEE-I\n好\x02的\tO\x02O\n",
    "paddle.jsonl": [
        {"text": "查\x02电费", "label": "O\x02B-FEE"},
        {"text": "好\x02的", "label": "O\x02O"},
    ],
    "spaced-words.tsv": "text\tlabel\n查 电费\tO B-FEE\n好的\tO\n",
    "token-rows-name.csv": "id,token,label\nab,查,O\nab,电费,B-FEE\ncd,好的,O\n",
    "spaced.tsv": "text_a\tlabel\n查 电 费\tO B-FEE I-FEE\n好 的\tO O\n",
    "python-lists.csv": f'tokens,ner_tags\n"{list("查电费")}","{TAGS}"\n"[\'好的\']",[\'O\']\n',
    "numpy-lists.csv": "tokens,ner_tags\n['查' '电' '费'],['O' 'B-FEE' 'I-FEE']\n['好的'],['O']\n",
    "python-spans.csv": "原话,备注,spans\n查电费,无,\"[(1, 3, 'FEE', '电费')]\"\n好的,无,[]\n",
    "markup.csv": "编号,原话\n1,查[电费|FEE]\n2,好的\n",
    "markup-beside.csv": "内容,标注\n查电费,查[电费|FEE]\n好的,\n",
    "markup.jsonl": [{"text": "查[电费|FEE]"}, {"text": "好的"}],
    "markup.txt": "查[电费|FEE]\n\n好的\n",
    "full-width-markup.txt": "查【电费｜FEE】\n好的\n",
    "boson-markup.txt": "查{{FEE:电费}}\n好的\n",
}
