"""The Grafana dashboards and the Prometheus alert rules."""

import warnings

# Older releases of Grafana read only the classic form of a dashboard.
warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
