"""`spola doctor`. `machine`, `stores` and `models` hold its checks, which change nothing."""
