"""`sitesynth check`: comparison of new footage with a fit."""
