"""The comparison as an option of the evaluation DAG, in a real Airflow."""

from tests.dags.test_dags import TASKS, Airflow, database  # noqa: F401


def test_the_evaluation_dag_compares_the_models_when_asked(running, database):  # noqa: F811
    comparison = {"models": ["seq2seq", "cbow"], "attrnn": False, "sizes": [4]}
    airflow = Airflow(running.configure(evaluation=TASKS, comparison=comparison), database)
    assert airflow.run("tasa_evaluate", compare=True) == ("success", {})
    assert all(words in airflow.log("tasa_evaluate") for words in ("ROUGE-w", "LR(seq2seq)", "SB+DR"))
    assert running.alias() == 1
