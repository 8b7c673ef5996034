"""The screens of `dse explore`. The study behind them is dse.study.session."""
