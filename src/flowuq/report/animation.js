// Shows the frame that the slider is at, in the animation that holds this script.
{
  const root = document.currentScript.parentElement;
  const frames = [...root.querySelectorAll("[data-label]")];
  const [button, slider, label] = root.querySelector(".controls").children;
  let timer = null;
  const show = () => {
    frames.forEach((frame, number) => { frame.hidden = number !== slider.valueAsNumber; });
    label.textContent = frames[slider.valueAsNumber].dataset.label;
  };
  const advance = () => {
    slider.value = (slider.valueAsNumber + 1) % frames.length;
    show();
  };
  const play = (wanted) => {
    clearInterval(timer);
    timer = wanted ? setInterval(advance, 150) : null;
    button.textContent = wanted ? "Pause" : "Play";
  };
  button.addEventListener("click", () => play(timer === null));
  slider.addEventListener("input", () => { play(false); show(); });
  show();
}
