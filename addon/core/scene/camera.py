"""The documented name of the `[camera]` table: `CameraClues(**keys).calibrate()` returns a `Calibration`."""

from ..config.camera import CalibrationInputs

CameraClues = CalibrationInputs
