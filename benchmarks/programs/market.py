"""Backtest a momentum strategy on hourly prices, and find the stocks that move together."""

import sys

import numpy as np
import pandas as pd

prices = pd.read_parquet(sys.argv[1]).ffill(limit=3)
returns = prices.pct_change()

volatility = returns.rolling(120, min_periods=60).std()
trend = prices.ewm(span=20).mean() / prices.rolling(100, min_periods=50).mean() - 1
drawdown = prices / prices.rolling(500, min_periods=1).max() - 1
is_spike = (prices / prices.rolling(21, center=True).median() - 1).abs() > 0.02

score = (trend / volatility).mask(is_spike).rank(axis=1, pct=True)
positions = (score > 0.8).astype(float) - (score < 0.2).astype(float)
strategy = (positions.shift() * returns).mean(axis=1)

correlation = returns.corr()
closest = correlation.mask(np.eye(len(correlation), dtype=bool)).idxmax()
risk = pd.DataFrame({"value_at_risk": returns.quantile(0.05), "drawdown": drawdown.min()})
monthly = strategy.resample("ME").agg(["sum", "std"])

risk.assign(closest=closest).to_csv("risk.csv")
monthly.to_csv("monthly.csv")
print(*risk.mean(), correlation.mean().mean(), monthly["std"].mean(), sep="\n")
