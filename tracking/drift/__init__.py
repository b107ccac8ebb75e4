"""Detection and compensation of camera motion since a fit."""
