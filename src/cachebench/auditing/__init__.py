"""From the usage in logs to costs, causes and what-ifs. Numbers only: no agent is built, and no words are chosen."""
