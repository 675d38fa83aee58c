"""Rules for pandas, which is never imported unless the user has."""
