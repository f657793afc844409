"""Spreadsheets that redo an analysis in formulas, so that a changed prior or observation changes the posterior."""
