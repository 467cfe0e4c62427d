"""The Airflow DAGs."""
