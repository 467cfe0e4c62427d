"""An auth manager under which the user `guest` may see every DAG but the daily one."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class Restricted(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **others):
        is_hidden = user.get_name() == "guest" and details and details.id == "tasa_daily_embed"
        return not is_hidden and super().is_authorized_dag(user=user, details=details, **others)
