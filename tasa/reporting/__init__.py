"""Pages for people: the evaluation report, and the overview in the Airflow UI."""
