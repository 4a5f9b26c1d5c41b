"""Maximum likelihood, as lme4 and lmerTest do it."""
