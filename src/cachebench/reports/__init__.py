"""Reports for people and programs. Text from models, traces and plug-ins stays text in each."""
